"""Input past a limit of docs/reference/limits.md is refused, under a cap on memory."""

import resource

import pytest

CAP = 1 << 30
MANY = list(range(300))
FILES = {
    "10000000 cases": f"op = 'elu_bw'\nseed = {MANY}\nalpha = {MANY}\noffset = {MANY}",
    "64 parts": "a." * 200_000 + "a = 1",
    "of 64 parts": 'x = ["""a\n""", {' + "a." * 200_000 + "a = 1}]",
    "nested value depth": "shape = " + "[" * 200_000,
    "1000 keys": "".join(f"key{i} = 1\n" for i in range(100_000)),
    "1000 suites": "op = 'neg'\n" + "".join(f"[suite.s{i}]\n" for i in range(100_000)),
    "65536 bytes": f"cases = ['neg input=[{'1,' * 40_000}1]']",
    "later format": "format = 2\nnew_key = 1",
}


def capped(opsweep, *arguments):
    run = opsweep.start(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    )
    output = "".join(run.communicate(timeout=120))
    return run.returncode, output


@pytest.mark.parametrize("message", FILES)
def test_a_sweep_file_past_a_limit(opsweep, message):
    (opsweep.folder / "big.toml").write_text(FILES[message])
    status, output = capped(opsweep, "run", "big.toml")
    assert status == 2
    assert "big.toml:" in output
    assert message in output


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("neg shape=" + "x".join("1" * 17), "rank 17 is past the limit of 16"),
        ("neg shape=4294967296x4294967296", "limit of 2^48 elements"),
        ("neg shape=99999999999999999999", "out of range"),
        ("neg shape=1x2 strides=-9223372036854775808x1", "limit of 2^48 elements"),
        ("neg shard=height grid=4294967296x4294967296", "1 to 65536 cores"),
        ("all_gather mesh=16x17", "1 to 256 ranks"),
        ("neg shape=1000000x1000000", "GiB of memory"),
        ("neg shape=100000000", "GiB of memory"),
        ("mul_bw shape=2x12000000 b.shape=12000000", "GiB of memory"),
        ("eigh shape=4000x4000", "GiB of memory"),
    ],
)
def test_a_case_past_a_limit(opsweep, case, message):
    status, output = capped(opsweep, "check", case)
    assert status == 2
    assert message in output


def test_a_large_case_within_the_cap_runs(opsweep):
    assert capped(opsweep, "check", "neg shape=10000000")[0] == 0


def test_a_condition_nested_too_deeply(opsweep):
    rule = f"[[rule]]\nbackend='cpu'\nkind='value'\nreason='r'\nwhen='{'(' * 5000}'"
    (opsweep.folder / "k.toml").write_text(rule)
    status, output = capped(opsweep, "check", "neg", "--known=k.toml")
    assert status == 2
    assert "k.toml:5" in output
