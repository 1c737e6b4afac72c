"""Groups of workers, on the backend of unruly_ranks.c."""

import os
import signal

import pytest
from processes import family, is_running, listening_addresses, wait_until

HANGS, DIES, RAISES, STALE, DECLINES, SKIPS, OVERRUNS, ABORTS, BACKS_OUT = range(11, 20)


def replay(opsweep, lines, *options):
    """Without experiments, since the tests count the workers that make each call."""
    backend = ["--backend", opsweep.plugin("unruly_ranks"), "--experiments=0"]
    return opsweep.json("replay", "-", *backend, *options, given="\n".join(lines))


def workers_by_length(opsweep):
    workers = {}
    for line in (opsweep.folder / "calls").read_text().splitlines():
        length, _, pid = map(int, line.split())
        workers.setdefault(length, set()).add(pid)
    return workers


@pytest.mark.parametrize(
    ("habit", "outcome", "reason", "restarts"),
    [
        (HANGS, "timeout", "no result from rank 1 within 1 s", True),
        (SKIPS, "timeout", "rank 1 returned, and left the others waiting", True),
        (DIES, "crash", "rank 1 was killed by SIGSEGV", True),
        (ABORTS, "crash", "rank 1 exited with status 7", True),
        (RAISES, "error", "rank 1: link down", True),
        (STALE, "unwritten", "rank 1's y[0]", True),
        (OVERRUNS, "overrun", "rank 1", True),
        (BACKS_OUT, "unsupported", "rank 1: on second thoughts", True),
        (DECLINES, "unsupported", "rank 1: not today", False),
    ],
)
def test_one_rank_is_blamed_and_the_next_case_passes(opsweep, habit, outcome, reason, restarts):
    lines = [f"all_gather mesh=1x3 shape={length} warmups=1" for length in (1, habit, 2)]
    timeout = 1 if outcome == "timeout" else 30
    _, (before, result, after) = replay(opsweep, lines, "--timeout", timeout)
    assert (before["status"], after["status"]) == ("pass", "pass")
    assert result.get("kind", result["status"]) == outcome
    assert reason in result["reason"]
    assert "rank 0" not in result["reason"].replace("from rank 0's x", "")
    if result["status"] == "fail":
        assert result["output"].startswith("rank 1:\nrank 1 at work")
    workers = workers_by_length(opsweep)
    assert len(workers[1]) == len(workers[2]) == 3
    assert workers[1].isdisjoint(workers[2]) == restarts
    assert (habit in workers) == (habit != DECLINES)


@pytest.mark.parametrize("limit", [3, 6])
def test_a_group_is_started_once_for_each_size(opsweep, limit):
    meshes = ["2", "3", "1x2", "3x1", "2x1", "1x3"]
    lines = [f"all_gather mesh={mesh} shape={i}" for i, mesh in enumerate(meshes, 1)]
    lines[3:3] = ["floor_bw shape=4 dtype=f32 input=uniform", "all_gather mesh=2x4 shape=7"]
    status, results = replay(opsweep, lines, "--max-ranks", limit)
    assert status == 0
    assert [each.get("reason") for each in results if each["status"] != "pass"] == [
        f"the mesh takes 8 processes, and --max-ranks is {limit}"
    ]
    assert len(results) == len(lines)
    assert len(set().union(*workers_by_length(opsweep).values())) == 2 + 3


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_group_stays_on_loopback_and_leaves_nothing(opsweep, stop):
    temporary = opsweep.folder / "odd: folder"
    temporary.mkdir()
    case = f"all_gather mesh=2 shape={HANGS}"
    environment = os.environ | {"TMPDIR": str(temporary)}
    run = opsweep.start("check", case, "--backend", opsweep.plugin("unruly_ranks"), env=environment)
    calls = opsweep.folder / "calls"
    wait_until(lambda: calls.exists() and calls.read_text().count("\n") == 2)
    processes = family(run.pid)
    addresses = listening_addresses(processes)
    shared_memory = list(temporary.glob("*/vader_segment*"))
    run.send_signal(stop)
    run.communicate()

    assert workers_by_length(opsweep)[HANGS] < set(processes)
    assert addresses  # mpirun's
    assert all(address.is_loopback for address in addresses), addresses
    assert len(shared_memory) == 2
    wait_until(lambda: not any(map(is_running, processes)))
    assert list(temporary.iterdir()) == []
