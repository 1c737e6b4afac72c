import sqlite3
from contextlib import closing

import pytest


def stored(opsweep, name):
    with closing(sqlite3.connect(opsweep.folder / name)) as database:
        query = "SELECT position, line, status, kind FROM results ORDER BY run, position"
        return database.execute(query).fetchall()


def run_part(opsweep, part, database, *more, habit="abort", count=10):
    return opsweep.text(*opsweep.on_lengths(habit, count), "--part", part, "--db", database, *more)


def test_merged_parts_give_the_verdicts_of_one_run(opsweep):
    run_part(opsweep, "1/1", "whole.db")
    statuses = [run_part(opsweep, f"{i}/3", f"{i}.db").returncode for i in (1, 2, 3)]
    assert statuses == [0, 1, 0]
    assert sorted(len(stored(opsweep, f"{i}.db")) for i in (1, 2, 3)) == [3, 3, 4]

    status, [run] = opsweep.json("merge", "3.db", "1.db", "2.db", "./1.db", "--db", "all.db")
    assert (status, run["parts"], run["finished"], run["failed"]) == (1, 3, 10, 1)
    assert stored(opsweep, "all.db") == stored(opsweep, "whole.db")


def test_no_part_gets_all_of_one_value_of_an_axis(opsweep):
    seeds = ",".join(map(str, range(40)))
    axes = ["--set", f"seed={seeds}", "--set", "dtype=f32,f16"]
    _, cases = opsweep.json("run", "floor_bw shape=1", *axes, "--dry-run", "--part=2/2")
    assert len(cases) == 40
    assert 10 <= sum("dtype=f16" in case["case"] for case in cases) <= 30


def test_missing_and_unfinished_parts_are_named_and_can_be_resumed(opsweep):
    for index in (1, 3):
        run_part(opsweep, f"{index}/5", f"{index}.db")
    with closing(sqlite3.connect(opsweep.folder / "3.db")) as database, database:
        database.execute("DELETE FROM results WHERE position = 3")
    done = opsweep.text("merge", "1.db", "3.db")
    assert done.returncode == 1
    assert "parts 2, 4-5 of 5 are missing" in done.stderr
    assert "part 3/5 in 3.db is unfinished: it has 1 of its 2 cases" in done.stderr

    _, results = opsweep.json(*opsweep.on_lengths("abort", 10), "--resume")
    assert (len(results), sum("resumed" in result for result in results)) == (10, 3)


@pytest.mark.parametrize(
    ("part", "more", "settings", "message"),
    [
        ("2/2", ["--profile=strict"], {}, "they differ in the profile (standard and strict)"),
        ("2/2", [], {"count": 11}, "they differ in their cases (10 of"),
        ("2/3", [], {}, "they differ in the number of parts (2 and 3)"),
        ("1/3", [], {}, "they differ in the number of parts (2 and 3)"),
    ],
)
def test_parts_of_different_runs_conflict(opsweep, part, more, settings, message):
    run_part(opsweep, "1/2", "a.db")
    run_part(opsweep, part, "b.db", *more, **settings)
    done = opsweep.text("merge", "a.db", "b.db")
    assert done.returncode == 2
    assert f"part 1/2 in a.db conflicts with part {part} in b.db: {message}" in done.stderr
    assert not (opsweep.folder / "opsweep.db").exists()


def test_a_part_that_ran_twice_counts_once_and_must_agree(opsweep):
    for part, name in [("1/2", "a.db"), ("2/2", "b.db"), ("2/2", "again.db")]:
        run_part(opsweep, part, name)
    assert opsweep.text("merge", "a.db", "b.db", "again.db").returncode == 1
    before = stored(opsweep, "opsweep.db")
    assert len(before) == 10

    with closing(sqlite3.connect(opsweep.folder / "again.db")) as database, database:
        database.execute("""UPDATE results SET verdict = '{"status":"pass"}'""")
    done = opsweep.text("merge", "a.db", "b.db", "again.db")
    assert done.returncode == 2
    assert "one has fail (crash) and the other pass for 'floor_bw shape=2 " in done.stderr
    assert stored(opsweep, "opsweep.db") == before
    assert len(opsweep.json("runs")[1]) == 1


def test_a_matrix_of_parts_in_one_file_merges_into_it(opsweep):
    for profile in ("standard", "strict"):
        for part in ("1/2", "2/2"):
            run_part(opsweep, part, "opsweep.db", "--profile", profile, "--resume")
    status, runs = opsweep.json("merge", "opsweep.db")
    assert (status, [(run["id"], run["finished"]) for run in runs]) == (1, [(5, 10), (6, 10)])


def test_parts_that_judge_nothing_merge_into_no_pass(opsweep):
    for part in (1, 2):
        run_part(opsweep, f"{part}/2", f"{part}.db", "--set", "layout=tile")
    status, [run] = opsweep.json("merge", "1.db", "2.db")
    assert (status, run["unjudged"][0]) == (2, "no case could run and be judged")


def test_a_file_too_large_for_sqlites_cache_merges_into_itself(opsweep):
    for part in ("1/2", "2/2"):
        run_part(opsweep, part, "opsweep.db", habit="calm")
    with closing(sqlite3.connect(opsweep.folder / "opsweep.db")) as database, database:
        database.execute(
            "UPDATE results SET verdict = json_set(verdict, '$.output', ?)", ["x" * 10**6]
        )
    status, [run] = opsweep.json("merge", "opsweep.db")
    assert (status, run["finished"]) == (0, 10)


def test_a_part_without_cases_is_no_error(opsweep):
    statuses = [run_part(opsweep, f"{i}/2", f"{i}.db", count=1).returncode for i in (1, 2)]
    assert statuses == [0, 0]
    assert opsweep.text("merge", "1.db", "2.db").returncode == 0


@pytest.mark.parametrize("part", ["0/4", "5/4", "2", "1/0", "a/b", "1/2/3", "1/100001"])
def test_a_bad_part_is_refused(opsweep, part):
    done = run_part(opsweep, part, "a.db")
    assert done.returncode == 2
    assert f"a part is I/N, with I from 1 to N and N up to 100000, not '{part}'" in done.stderr
