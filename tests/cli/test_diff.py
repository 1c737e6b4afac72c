import pytest
from stored_runs import store_run

# The old verdict, the new one, the change, and whether it is a regression.
CHANGES = [
    ("pass", "pass", None, False),
    ("pass", "fixed", None, False),
    ("unsupported", "inconclusive", None, False),
    ("fail value 3", "fail value 5", None, False),
    ("known value", "known value", None, False),
    ("pass", "fail value", "new-failure", True),
    ("pass", "known value", "new-failure", True),
    ("fixed", "known value", "new-failure", True),
    ("unsupported", "fail crash", "new-failure", True),
    (None, "fail value", "new-failure", True),
    ("known value", "fail value", "no-longer-known", True),
    ("fail range", "fail value", "graver-kind", True),
    ("fail crash", "fail value", "milder-kind", False),
    ("pass", "unsupported", "lost", True),
    ("pass", "inconclusive", "lost", True),
    ("fail value", "unsupported", "hidden", False),
    ("known value", "inconclusive", "hidden", False),
    ("fail value", "known value", "now-known", False),
    ("unsupported", "known value", "now-known", False),
    ("fail value", "pass", "fixed", False),
    ("known value", "fixed", "fixed", False),
    ("unsupported", "pass", "gained", False),
    (None, "pass", "added", False),
    (None, "known value", "added", False),
    ("fail value", None, "missing", False),
    ("pass 0.2", "pass 0.4", None, False),
    ("pass 0", "pass 0.06", None, False),
    ("pass 0.2", "pass 0.41", "less-accurate", False),
    ("fail value 3", "fail value inf", "less-accurate", False),
    ("fail value inf", "fail value inf", None, False),
    ("pass 0.9", "pass 0", "more-accurate", False),
]


def line(number):
    return f"elu_bw shape={number} dtype=f32"


def changes_between(opsweep, pairs, old=None, new=None):
    for side, fields in enumerate([old, new]):
        results = {line(i): pair[side] for i, pair in enumerate(pairs) if pair[side]}
        store_run(opsweep, results, **(fields or {}))
    status, found = opsweep.json("diff")
    by_case = {each["case"]: (each["change"], each["regression"]) for each in found}
    return status, [by_case.get(line(i), (None, False)) for i in range(len(pairs))]


def test_each_pair_of_verdicts_gets_its_change(opsweep):
    assert changes_between(opsweep, CHANGES) == (1, [row[2:] for row in CHANGES])
    text = opsweep.text("diff").stdout
    assert "new-failure (a regression): 5 cases" in text
    assert "fail (value, error 3) -> fail (value, error inf)" in text
    assert text.endswith("27 cases in common, 19 judged in both; 9 regressions.\n")


def test_other_changes_are_no_regression_unless_asked_for(opsweep):
    assert changes_between(opsweep, [row for row in CHANGES if not row[3]])[0] == 0
    assert opsweep.text("diff", "--fail-on", "Missing,lost").returncode == 1
    assert opsweep.text("diff", "--fail-on", "lost").returncode == 0


def test_another_backend_may_decline_a_case(opsweep):
    pairs = [("pass", "pass"), ("pass", "unsupported")]
    found = changes_between(opsweep, pairs, new={"backend": "other"})
    assert found == (0, [(None, False), ("lost", False)])


@pytest.mark.parametrize(
    ("profiles", "pair", "expected"),
    [
        ("standard strict", ("pass", "fail value"), (2, "profile")),
        ("standard strict", ("pass", "fail crash"), (1, "new-failure")),
        ("standard strict", ("fail value", "pass"), (2, "fixed")),
        ("standard strict", ("pass 0.1", "pass 0.9"), (2, None)),
        ("strict standard", ("fail range", "pass"), (2, "profile")),
        ("strict standard", ("pass", "fail value"), (1, "new-failure")),
    ],
)
def test_a_profile_neither_makes_a_regression_nor_hides_one(opsweep, profiles, pair, expected):
    old, new = ({"profile": profile} for profile in profiles.split())
    status, [(change, _)] = changes_between(opsweep, [pair], old, new)
    assert (status, change) == expected


@pytest.mark.parametrize(
    ("pairs", "new", "message"),
    [
        ([("pass", None), (None, "pass")], {}, "no case in common"),
        ([("pass", "unsupported")], {"backend": "other"}, "no case was judged in both"),
        ([("pass", "pass"), ("pass", None)], {"cases": 2}, "finished only 1 of its 2 cases"),
    ],
)
def test_too_little_to_compare_is_no_clean_bill(opsweep, pairs, new, message):
    changes_between(opsweep, pairs, new=new)
    done = opsweep.text("diff")
    assert (done.returncode, message in done.stderr) == (2, True)
    assert "no regressions" not in done.stdout


def test_runs_are_named_by_id_backend_or_file(opsweep):
    for backend in ("torch", "cpu", "torch", "jax:0"):
        store_run(opsweep, {line(1): "pass"}, backend=backend)
    for backend in ("cpu", "cpu:avx2"):
        store_run(opsweep, {line(1): "pass"}, "night:ly", backend=backend)
    here = "of opsweep.db"
    for arguments, old, new in [
        ("", f"3 {here}", f"4 {here}"),
        ("2", f"2 {here}", f"4 {here}"),
        ("4 1", f"4 {here}", f"1 {here}"),
        ("cpu Torch", f"2 {here}", f"3 {here}"),
        ("--backend torch", f"1 {here}", f"3 {here}"),
        ("--backend jax --backend cpu", f"4 {here}", f"2 {here}"),
        ("night:ly opsweep.db:3", "2 of night:ly", f"3 {here}"),
        ("night:ly:cpu", "1 of night:ly", f"4 {here}"),
    ]:
        done = opsweep.text("diff", *arguments.split())
        assert [text.split(": ")[1] for text in done.stdout.splitlines()[:2]] == [
            f"run {old}",
            f"run {new}",
        ]
    for arguments, message in [
        ("jax", "no other run"),
        ("jax jax:0", "both mean run 4"),
        ("1 2 3", "at most two"),
        ("tpu", "no run on 'tpu'; it has runs on cpu, jax:0, torch"),
        ("gone.db", "gone.db does not exist"),
        ("--fail-on new-falure", "did you mean 'new-failure'"),
    ]:
        done = opsweep.text("diff", *arguments.split())
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_real_crash_is_a_regression_and_its_end_a_fix(opsweep):
    for habit in ("calm", "abort"):
        opsweep.text(*opsweep.on_lengths(habit, 3))
    status, (change,) = opsweep.json("diff")
    assert (status, change["old"]["status"], change["new"]["kind"]) == (1, "pass", "crash")
    status, (change,) = opsweep.json("diff", 2, 1)
    assert (status, change["change"]) == (0, "fixed")
