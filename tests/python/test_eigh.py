"""eigh and eigvalsh: the native kernels on arrays, and Python functions as backends."""

import numpy as np
import pytest

import opsweep
from opsweep import ops


def eigh(a, *, uplo):
    return np.linalg.eigh(a, UPLO=uplo)


def check(case, function, **options):
    return opsweep.check(case, function, isolate=False, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_ops_agree_with_numpy(dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 3, 6, 6))
    a = (
        (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real)
        .astype(dtype)
        .swapaxes(1, 2)
    )
    w, v = ops.eigh(a, uplo="u")
    assert (w.dtype, v.dtype, w.shape, v.shape) == (a.real.dtype, dtype, (3, 6), (3, 6, 6))
    expected_w, expected_v = np.linalg.eigh(a, UPLO="U")
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(w, expected_w, rtol=0, atol=tolerance)
    np.testing.assert_allclose(abs((v.conj() * expected_v).sum(-2)), 1, rtol=tolerance)
    subset = ops.eigvalsh(a, uplo="U", first=1, last=4)
    np.testing.assert_allclose(subset, expected_w[:, 1:4], rtol=0, atol=tolerance)


def test_ops_write_to_out_and_skip_what_is_not_wanted():
    w = np.zeros(2)
    assert ops.eigh(np.diag([3.0, 1.0]), out=[w], outputs=["w"])[1] is None
    assert w.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("a", "keywords", "message"),
    [
        (np.ones((2, 3)), {}, "square"),
        (np.float64(1)[...], {}, "square"),
        (np.eye(2, dtype=np.float16), {}, "not f16"),
        (np.eye(2), {"uplo": "X"}, "uplo"),
        (np.eye(2), {"first": 0.5}, "whole number"),
        (np.eye(2), {"last": 3}, "last <= 2"),
        (np.eye(2), {"out": np.zeros(2, np.float32)}, "w must be f64"),
    ],
)
def test_ops_explain_mistakes(a, keywords, message):
    with pytest.raises(opsweep.Error, match=message):
        ops.eigvalsh(a, **keywords)


def test_numpy_passes_the_plain_cases():
    results = opsweep.sweep(eigh, suites=["sizes", "triangles"], profile="strict", isolate=False)
    assert set(results.counts) == {"pass"}, results


def test_a_subset_arrives_as_ints_and_only_if_set():
    def with_subsets(a, *, uplo, first=0, last=None):
        w, v = eigh(a, uplo=uplo)
        return w[..., first:last], v[..., first:last]

    check("eigh dtype=c64 first=2 last=5", with_subsets).assert_passed()
    assert check("eigh first=2", eigh).status == "unsupported"


def test_only_a_linalg_error_rejects_a_matrix():
    def raising(error):
        def function(a, *, uplo):
            raise error

        return function

    rejects = raising(np.linalg.LinAlgError("no convergence"))
    check("eigh non_finite=nan", rejects).assert_passed()
    assert check("eigh", rejects).kind == "error"
    assert check("eigh non_finite=nan", raising(KeyError("a typo"))).kind == "error"


def test_complex_eigenvalues_are_the_wrong_type():
    result = check("eigvalsh dtype=c64", lambda a, *, uplo: np.linalg.eigvals(a))
    assert (result.kind, result.reason) == ("shape", "w has dtype c64, expected f32")
