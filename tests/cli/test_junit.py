import time
from xml.etree import ElementTree

from stored_runs import HOSTILE, store_run, verdict


def read_cases(path):
    """The test cases, once the totals have been checked against them."""
    root = ElementTree.parse(path).getroot()
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for holder in [root, *root]:
        for total, tag in tags.items():
            assert int(holder.get(total)) == len(holder.findall(f".//{tag}"))
    return root.findall(".//testcase")


def outcomes(path):
    return sorted(case[0].tag if len(case) else "pass" for case in read_cases(path))


def test_what_a_dying_backend_printed_is_valid_xml(opsweep):
    assert opsweep.text(*opsweep.on_lengths("abort", 3), "--junit", "new/out.xml").returncode == 1
    (failed,) = [case for case in read_cases(opsweep.folder / "new/out.xml") if len(case)]
    assert failed.get("classname") == "unruly:abort.floor_bw"
    assert failed.get("name").startswith("floor_bw shape=2 ")
    assert failed[0].get("type") == "crash"
    assert "working on 2 \\x1b[31m\N{REPLACEMENT CHARACTER}" in failed[0].text


def test_a_killed_run_is_an_error_until_it_is_resumed(opsweep):
    path = opsweep.folder / "out.xml"
    arguments = [*opsweep.on_lengths("hang", 3), "--junit", path]
    run = opsweep.start(*arguments)
    while not (opsweep.folder / "pids").exists():
        assert run.poll() is None
        time.sleep(0.01)
    run.kill()
    run.communicate()
    assert outcomes(path) == ["error", "pass"]
    opsweep.text(*arguments, "--resume", "--timeout=0.5")
    assert outcomes(path) == ["failure", "pass", "pass"]


def test_a_command_that_cannot_run_leaves_no_green_file(opsweep):
    path = opsweep.folder / "out.xml"
    for arguments, expected in [
        (["check", "elu_bw shape=3"], ["pass"]),
        (["run", "elu_wb"], ["error"]),
        (["replay", "-"], ["error", "pass"]),
        (["check", "celu_bw alpha=0"], ["error", "skipped"]),
    ]:
        opsweep.text(*arguments, "--junit", path, given="elu_bw shape=3\nelu_bw shape=x\n")
        assert outcomes(path) == expected


def test_stored_runs_become_suites(opsweep):
    reason = HOSTILE + "\0\uffff\nend"
    statuses = ["pass", "fail value", "known value", "fixed", "unsupported", "inconclusive"]
    results = {f"elu_bw shape={i}": verdict(words, reason) for i, words in enumerate(statuses)}
    store_run(opsweep, results, backend=HOSTILE, title=HOSTILE)
    store_run(opsweep, {"elu_bw shape=1": "pass"}, cases=2)
    assert opsweep.text("report", "--junit", "out.xml").returncode == 0
    cases = read_cases(opsweep.folder / "out.xml")
    tags = [case[0].tag for case in cases if len(case)]
    assert tags == ["error", "failure", "skipped", "system-out", "skipped", "skipped"]
    assert cases[3][0].get("message") == HOSTILE + "\\x00\N{REPLACEMENT CHARACTER}\nend"

    store_run(opsweep, {"elu_bw shape=1": "unsupported"})
    store_run(opsweep, {"elu_bw shape=1": "unsupported"})
    opsweep.text("report", "--junit", "out.xml", "--run=3", "--run=4")
    assert outcomes(opsweep.folder / "out.xml") == ["error", "error", "skipped", "skipped"]


def test_a_report_never_replaces_a_database_or_an_input(opsweep):
    store_run(opsweep, {"elu_bw shape=1": "pass"}, "results")
    for command in (["report", "--html"], ["report", "--junit"], ["check", "elu_bw", "--junit"]):
        done = opsweep.text(*command, "results", "--db", "results")
        assert (done.returncode, "a database" in done.stderr) == (2, True)
    (opsweep.folder / "log").write_text("elu_bw")
    assert "another use" in opsweep.text("replay", "log", "--junit", "./log").stderr
    assert (opsweep.folder / "log").read_text() == "elu_bw"
    assert len(opsweep.json("runs", "--db", "results")[1]) == 1
