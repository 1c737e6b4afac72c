"""Rules of known failures, through the command."""

import subprocess
from collections import Counter

import pytest

RULE = """
[[rule]]
backend = "faults"
when = "{when}"
reason = "it is planted"
{more}
"""


@pytest.fixture
def run(opsweep):
    """Sweeps a planted fault under one rule. Returns the exit status and the count by status."""

    def under(fault, when, more, *options):
        (opsweep.folder / "k.toml").write_text(RULE.format(when=when, more=more))
        backend = opsweep.fault(fault)
        sweep = ["elu_bw", "--suite", "shapes", "--set", "dtype=f32", "--backend", backend]
        sweep += ["--max-elements=1100"]
        status, under.results = opsweep.json("run", *sweep, "--known", "k.toml", *options)
        return status, Counter(result["status"] for result in under.results)

    return under


def test_a_resumed_run_is_held_against_the_rules_of_today(opsweep, run):
    status, before = run("rank_limit", "rank > 8", "kind = 'crash'")
    failed = before["fail"]
    assert (status, before["known"]) == (1, 0)
    for when, more, expected in [
        ("rank > 8", "kind = 'error'", {"known": failed}),
        ("rank > 4", "kind = 'error'", {"known": failed, "fixed": 1}),
        ("rank > 99", "kind = 'error'", {"fail": failed}),
        ("rank > 8", "skip = true", {"unsupported": failed}),
    ]:
        status, counts = run("rank_limit", when, more, "--resume")
        assert {key: count for key, count in counts.items() if key != "pass"} == expected
        assert status == ("fail" in expected)
        assert all(result["resumed"] for result in run.results)
        assert sum(cause["count"] for cause in opsweep.json("explain")[1]) == counts["fail"]
    # Without the skip, its cases run again.
    assert run("rank_limit", "rank > 99", "kind = 'error'", "--resume") == (1, before)
    assert sum("resumed" not in result for result in run.results) == failed


def test_a_skipped_case_never_reaches_the_backend(run):
    status, counts = run("divides_by_size", "elements = 0", "skip = true")
    skipped = [result for result in run.results if result["status"] == "unsupported"]
    assert (status, counts["fail"]) == (0, 0)
    assert {result["reason"] for result in skipped} == {"skipped: it is planted (k.toml:2)"}


def test_a_failure_beyond_the_stated_error_stays_one(run):
    # A relative error of 0.01 is thousands of times the bound in f32.
    assert run("elu_one_percent", "always", "kind = 'value'\nmax_error = 1e6")[0] == 0
    status, counts = run("elu_one_percent", "always", "kind = 'value'\nmax_error = 10")
    assert (status, counts["known"]) == (1, 0)


def test_a_bad_file_stops_the_run_before_it_starts(opsweep):
    (opsweep.folder / "k.toml").write_text(RULE.format(when="widht > 1", more="kind = 'value'"))
    for name, message in [
        ("k.toml", "k.toml:4: when: column 1: unknown fact 'widht'; did you mean 'width'?"),
        ("absent.toml", "absent.toml"),
    ]:
        done = opsweep.text("run", "floor_bw", "--known", name)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr
    assert not (opsweep.folder / "opsweep.db").exists()


def test_the_tiny_norm_story(opsweep):
    """As docs/guides/debug-a-failure.md tells it."""
    root = opsweep.sweeps.parent
    source = (root / "examples" / "jacobi.c").read_text()

    def build(text):
        command = ["cc", "-shared", "-fPIC", "-O2", f"-I{root / 'include'}", "-xc", "-", "-lm"]
        subprocess.run(
            [*command, "-o", opsweep.folder / "jacobi.so"], input=text.encode(), check=True
        )

    backend = ["--backend", "jacobi.so"]
    sweep = ["run", "eigh", "--suite", "scales", *backend]
    build(source)
    assert opsweep.json(*sweep)[0] == 1

    _, [cause] = opsweep.json("explain")
    assert cause["when"].startswith("scale <")
    _, [*_, smallest] = opsweep.json("shrink", cause["example"], *backend)
    assert smallest["status"] == "fail"
    assert " shape=2x2 " in smallest["case"]

    draft = opsweep.text("explain", "--draft").stdout
    rules = opsweep.folder / "known.toml"
    rules.write_text(draft)
    assert "still a draft" in opsweep.text(*sweep, "--known", rules).stderr
    rules.write_text(draft.replace("TODO: say why", "the tolerance is absolute"))
    status, results = opsweep.json(*sweep, "--known", rules)
    known = {result["case"] for result in results if result["status"] == "known"}
    assert (status, len(known)) == (0, cause["count"])

    build(source.replace("return FLT_EPSILON;", "return FLT_EPSILON * largest;"))
    status, results = opsweep.json(*sweep, "--known", rules)
    assert status == 0
    assert known <= {result["case"] for result in results if result["status"] == "fixed"}
    assert "stale" in opsweep.text(*sweep, "--known", rules, "--resume").stdout
