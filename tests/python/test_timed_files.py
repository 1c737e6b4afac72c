"""What `bench` does with a backend in Python."""

import pytest

BRIEF = ["--rounds", "2", "--sample-seconds", "0"]


# The two calls that are judged have addresses of their own.
@pytest.mark.parametrize(("buffers", "addresses"), [("warm", 2 + 1), ("rotating", 2 + 1024)])
def test_rotating_buffers_are_copies_of_the_judged_inputs(
    opsweep_json, backend_file, tmp_path, buffers, addresses
):
    path = backend_file("""
        def floor_bw(grad, x):
            with open("calls", "a") as log:
                print(x.ctypes.data, x.sum(), file=log)
            return np.zeros_like(x)
    """)
    status, _ = opsweep_json(
        "bench", "floor_bw shape=9", "--backend", path, "--buffers", buffers, *BRIEF
    )
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert (status, [len(set(column)) for column in zip(*calls, strict=True)]) == (
        0,
        [addresses, 1],
    )


def test_an_exception_in_a_timed_call_is_a_failure(opsweep_json, backend_file):
    path = backend_file("""
        turns = iter(range(5))
        def floor_bw(grad, x):
            next(turns)
            return np.zeros_like(x)
    """)
    status, (result,) = opsweep_json("bench", "floor_bw shape=9", "--backend", path, *BRIEF)
    assert (status, result["reason"], "timing" in result) == (1, "StopIteration", False)


@pytest.mark.parametrize(("source", "maps_pages"), [("np.ones(n, 'u1')", False), ("fresh()", True)])
def test_freed_memory_stays_mapped_and_a_backend_that_maps_its_own_is_marked(
    opsweep_json, backend_file, source, maps_pages
):
    path = backend_file(f"""
        import mmap
        n = 40 << 20
        def fresh():
            np.frombuffer(mmap.mmap(-1, n), "u1").fill(1)
        def floor_bw(grad, x):
            {source}
            return np.zeros_like(x)
    """)
    _, (result,) = opsweep_json("bench", "floor_bw shape=9", "--backend", path, *BRIEF)
    assert result["timing"].get("maps_pages", False) == maps_pages


def test_a_small_ratio_keeps_its_digits(python, backend_file):
    slow = backend_file("""
        import time

        def floor_bw(grad, x):
            time.sleep(0.05)
            return np.zeros_like(x)
    """)
    backends = ["--backend", slow, "--backend", "cpu"]
    done = python("-m", "opsweep", "bench", "floor_bw shape=9", *backends, *BRIEF)
    summary = done.stdout.partition("Time relative")[2].splitlines()
    [ratios] = [line.split()[2:] for line in summary if line.startswith("  cpu")]
    assert min(map(float, ratios)) > 0
