"""What users made with each release, in tests/compatibility. Those files never change."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

RELEASES = sorted((Path(__file__).parents[1] / "compatibility").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)


def objects_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def outcomes(results):
    return sorted((each["case"], each["status"], each.get("kind")) for each in results)


def test_a_sweep_and_its_rules_give_the_stored_verdicts_on_the_old_plugin(opsweep, release):
    """The plug-in is compiled against that release's header."""
    flags = ["-shared", "-fPIC", f"-I{release}", "-o", opsweep.folder / "old.so"]
    subprocess.run(["cc", *flags, release / "plugin.c"], check=True)
    _, results = opsweep.json(
        "run", release / "sweep.toml", "--known", release / "known.toml", "--backend=old.so"
    )
    shutil.copy(release / "results.sqlite", opsweep.folder / "old.db")
    assert outcomes(results) == outcomes(objects_in(release / "verdicts.jsonl"))
    changes = opsweep.text("diff", "old.db", "opsweep.db")
    assert changes.returncode == 0, changes.stdout + changes.stderr


def test_the_database_opens_whole(opsweep, release):
    shutil.copy(release / "results.sqlite", opsweep.folder / "opsweep.db")
    stored = objects_in(release / "verdicts.jsonl")
    failed = sum(each["status"] == "fail" for each in stored)
    [run] = opsweep.json("runs")[1]
    assert (run["finished"], run["failed"]) == (len(stored), failed)
    assert sum(cause["count"] for cause in opsweep.json("explain")[1]) == failed > 0
    assert opsweep.text("report", "--html=r.html", "--junit=r.xml").returncode == 0
    assert (opsweep.folder / "r.xml").read_text().count("<testcase") == len(stored)


def test_case_lines_keep_their_spelling_and_their_input_bits(opsweep, release):
    for number, pinned in enumerate(objects_in(release / "inputs.jsonl")):
        _, [result] = opsweep.json("check", pinned["case"], f"--save={number}")
        digest = hashlib.sha256()
        for name in pinned["files"]:
            digest.update((opsweep.folder / str(number) / name).read_bytes())
        assert (result["case"], digest.hexdigest()[:16]) == (pinned["case"], pinned["sha256"])


def test_a_run_of_a_traced_operator_is_explained_without_its_file(opsweep, release):
    if not (release / "traced.sqlite").exists():
        pytest.skip("that release had no traced operators")
    shutil.copy(release / "traced.sqlite", opsweep.folder / "opsweep.db")
    [cause] = opsweep.json("explain")[1]
    assert (cause["when"], cause["count"]) == ("N % 8 != 0", 13)
    assert opsweep.text("report", "--html=r.html").returncode == 0
