"""Runs with chosen verdicts, written into a database as docs/reference/results.md describes it."""

import contextlib
import json
import sqlite3

HOSTILE = (
    '=1+1 </script><img src=x onerror="document.title=1"> <!-- ]]> &amp; | *a* `b` _c_ d_ [e](f) '
    "\\ :raw:`g` |h| http://i.j k@l.m $n$ 'o' ;@p \N{GRINNING FACE}"
)


def verdict(text, reason="why"):
    """From words such as "fail value 3": a status, then a kind and a worst error if it has them."""
    status, *words = text.split()
    fields = {"status": status} if status == "pass" else {"status": status, "reason": reason}
    if status in ("fail", "known"):
        fields["kind"] = words.pop(0)
    if words:
        fields["worst_error"] = words[0] if words[0] == "inf" else float(words[0])
    return fields


def store_run(opsweep, results, database="opsweep.db", **fields):
    """`results` maps case lines to verdicts or their words. `fields` are columns of the run."""
    opsweep.text("check", "floor_bw shape=1", "--db", database)
    with contextlib.closing(sqlite3.connect(opsweep.folder / database)) as store, store:
        (run,) = store.execute("SELECT max(id) FROM runs").fetchone()
        fields = {"cases": len(results), "backend_spec": fields.get("backend", "cpu"), **fields}
        for column, value in fields.items():
            store.execute(f"UPDATE runs SET {column} = ? WHERE id = ?", (value, run))
        store.execute("DELETE FROM results WHERE run = ?", (run,))
        for position, (line, given) in enumerate(results.items(), 1):
            each = verdict(given) if isinstance(given, str) else given
            row = (line, line.split()[0], each["status"], each.get("kind"), json.dumps(each))
            store.execute(
                "INSERT INTO results (run, position, line, op, status, kind, verdict)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (run, position, *row),
            )


def timed(seconds, **fields):
    """A pass as `bench` stores it."""
    timing = {"spread": 0.01, "samples": 9, "calls_per_sample": 1, "bytes": 10**6}
    timing |= {"buffers": "warm", "ceiling_seconds": 5e-4, **fields}
    return {"status": "pass", "call_seconds": seconds, "timing": timing}
