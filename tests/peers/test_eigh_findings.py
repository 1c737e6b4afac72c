"""The failures of PyTorch, JAX and LAPACK in eigh's default sweep are real faults.

Each failed case is solved again by calling the peer directly, and judged by NumPy alone. LAPACK is
called through ctypes, and swept with the plug-in that was built in build/.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from direct_lapack import BUILD, lapack_eigh
from known_rules import assert_all_known, rules_of

import opsweep

PLUGIN = BUILD / "opsweep-lapack.so"
# JAX compiles for each shape, so it runs only the two suites that show its faults.
JAX_SUITES = ["scales", "non_finite"]


def torch_eigh(a, uplo):
    return [each.numpy() for each in torch.linalg.eigh(torch.from_numpy(a), UPLO=uplo)]


def jax_eigh(a, uplo):
    is_whole = np.array_equal(a, a.conj().T, equal_nan=True)
    with jax.enable_x64():
        return [np.asarray(each) for each in jnp.linalg.eigh(a, uplo, symmetrize_input=is_whole)]


def matrices_of(case):
    seen = []

    def eigh(a, *, uplo):
        seen.append((a.reshape(-1, *a.shape[-2:]).copy(), uplo))
        raise NotImplementedError

    opsweep.check(case, eigh, isolate=False)
    return seen[0]


def fault_of(solve, stored, uplo):
    """What is wrong with the peer's answer for one matrix, if anything."""
    triangle = np.tril(stored) if uplo == "L" else np.triu(stored)
    try:
        w, v = solve(stored, uplo)
    except torch.linalg.LinAlgError:
        return None
    if not np.isfinite(triangle).all():
        return "NaN vanishes" if np.isnan(triangle).any() and not np.isnan(w).any() else None
    a = triangle.astype(np.clongdouble)
    a = a + a.conj().T - np.diag(a.diagonal().real)
    info, n, norm = np.finfo(w.dtype), len(a), abs(a).sum(0).max() or 1
    true = np.linalg.eigvalsh((a / norm).astype(complex)) * norm
    if np.isnan(w).any() or (np.isinf(w) & (abs(true) < 0.99 * info.max)).any():
        return "overflow" if norm > info.max / 2 else "NaN from a finite matrix"
    v = v.astype(np.clongdouble)
    if abs(v.conj().T @ v - np.eye(n)).sum(0).max() > 60 * n * info.eps:
        return "not orthogonal"
    return None


def confirm(failures, solve):
    """Counts the failed cases by their fault."""
    faults = Counter()
    for case in failures:
        matrices, uplo = matrices_of(case)
        with np.errstate(all="ignore"):
            found = {fault_of(solve, matrix, uplo) for matrix in matrices} - {None}
        assert found, f"NumPy finds nothing wrong in {case}"
        faults.update(found)
    return faults


def failures_of(backend):
    command = ["opsweep", "run", "eigh", "--backend", backend, "--format", "json"]
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    results = map(json.loads, done.stdout.splitlines())
    return [result["case"] for result in results if result["status"] == "fail"]


def known_failures_of(peer, suites=()):
    results = opsweep.sweep(peer, "eigh", suites=suites, known=rules_of(peer))
    assert_all_known(results.failures, results.rule_notes, is_partial=bool(suites))
    return [result.case for result in results.cases if result.status == "known"]


def loses_nan_in_a_large_tridiagonal(failures):
    return any("33x33" in case and "laplacian non_finite=nan" in case for case in failures)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_torch():
    failures = known_failures_of("torch")
    assert set(confirm(failures, torch_eigh)) == {"NaN vanishes"}
    assert loses_nan_in_a_large_tridiagonal(failures)


def test_jax():
    failures = known_failures_of("jax", JAX_SUITES)
    assert set(confirm(failures, jax_eigh)) == {"NaN vanishes", "overflow"}
    assert loses_nan_in_a_large_tridiagonal(failures)
    assert "eigh shape=2x2 dtype=f32 uplo=L input=arithmetic scale=max" in failures


@pytest.mark.parametrize("driver", ["syev", "syevd"])
def test_lapack(driver):
    failures = failures_of(f"{PLUGIN}:{driver}")
    assert set(confirm(failures, partial(lapack_eigh, driver))) == {"NaN vanishes"}


def test_syevr_loses_orthogonality_in_clusters():
    """Which matrices it fails on depends on rounding, and so on the number of threads."""
    case = "eigh shape=400x17x17 dtype=f64 input=wilkinson+glued+rotated"
    assert "orthogonality" in opsweep.check(case, f"{PLUGIN}:syevr").reason
    assert set(confirm([case], partial(lapack_eigh, "syevr"))) == {"not orthogonal"}


def test_syevr_does_not_return_from_a_nan():
    case = "eigh shape=3x3 input=arithmetic non_finite=nan at=first"
    assert opsweep.check(case, f"{PLUGIN}:syevr", timeout=2).kind == "timeout"
    np.save("a.npy", matrices_of(case)[0][0])
    solve = "lapack_eigh('syevr', np.load('a.npy'), 'L')"
    script = f"from direct_lapack import *; print(flush=True); {solve}"
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE
    ) as solver:
        solver.stdout.readline()
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                solver.wait(2)
        finally:
            solver.kill()


def test_ops_take_and_give_the_frameworks_complex_arrays():
    a = np.array([[2, 1j], [-1j, 2]], np.complex64)
    for array, kind in [(torch.from_numpy(a), torch.Tensor), (jnp.asarray(a), jax.Array)]:
        w, v = opsweep.ops.eigh(array)
        assert isinstance(w, kind)
        assert isinstance(v, kind)
        np.testing.assert_allclose(a @ np.asarray(v), np.asarray(v) * [1, 3], atol=1e-6)
    with pytest.raises(opsweep.Error, match="resolve_conj"):
        opsweep.ops.eigh(torch.from_numpy(a).conj())
