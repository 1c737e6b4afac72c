"""The native eigh's OpenBLAS in one process with the BLAS of PyTorch, NumPy and JAX."""

import json
import subprocess
import sys

import pytest

# Solves one matrix with each library in turn, importing it only then, and prints digests of the
# results. Another BLAS rounds differently, so a call that crosses over changes a digest.
SCRIPT = """
import hashlib, json, sys
import numpy as np

g = np.random.default_rng(0).standard_normal((200, 200), np.float32)
a = g + g.T

def solve(library):
    if library == "opsweep":
        from opsweep import ops
        return ops.eigh(a)
    if library == "torch":
        import torch
        return torch.linalg.eigh(torch.from_numpy(a))
    if library == "jax":
        import jax.numpy as jnp
        return jnp.linalg.eigh(a)
    return np.linalg.eigh(a)

digests = []
for library in sys.argv[1:]:
    w, v = map(np.asarray, solve(library))
    assert np.abs(np.einsum("ij,jk", a, v) - v * w).max() < 1e-3
    digests.append(hashlib.sha256(w.tobytes() + v.tobytes()).hexdigest())
print(json.dumps(digests))
"""


def digests(*libraries):
    command = [sys.executable, "-c", SCRIPT, *libraries]
    return json.loads(subprocess.check_output(command, text=True, timeout=300))


@pytest.mark.parametrize("peer", ["torch", "numpy", "jax"])
def test_neither_library_changes_the_results_of_the_other(peer):
    ours_alone, theirs_second, ours_again = digests("opsweep", peer, "opsweep")
    theirs_alone, ours_second = digests(peer, "opsweep")
    assert ours_alone == ours_second == ours_again
    assert theirs_alone == theirs_second
