import pytest


def lapack(opsweep, driver):
    return f"{opsweep.path.with_name('opsweep-lapack.so')}:{driver}"


@pytest.mark.parametrize("driver", ["syev", "syevd", "syevr"])
def test_each_driver_solves_ordinary_matrices(opsweep, driver):
    cases = ["eigh shape=2x30x30", "eigh shape=7x7 first=2 last=5", "eigvalsh shape=3x6x6"]
    axes = ["--set", "dtype=f32,f64,c64,c128", "--set", "uplo=L,U", "--set", "unread=poison"]
    status, results = opsweep.json("run", *cases, *axes, "--backend", lapack(opsweep, driver))
    assert (status, [result["status"] for result in results]) == (0, ["pass"] * 24)


def test_a_matrix_that_does_not_converge_for_a_nan_gives_nan(opsweep):
    case = "eigh shape=3x8x8 non_finite=nan at=everywhere"
    arguments = ["--backend", lapack(opsweep, "syev"), "--profile", "strict"]
    _, (result,) = opsweep.json("check", case, *arguments)
    assert result["status"] == "pass"


def test_other_operators_are_unsupported(opsweep):
    _, (result,) = opsweep.json("check", "elu_bw shape=3", "--backend", lapack(opsweep, "syev"))
    assert result["status"] == "unsupported"


def test_an_unknown_driver_is_bad_usage(opsweep):
    done = opsweep.text("check", "eigh", "--backend", lapack(opsweep, "syevx"))
    assert done.returncode == 2
    assert "unknown driver 'syevx'" in done.stderr
