"""PyTorch's own NotImplementedError declines nothing for a user's function that calls it."""

import jax
import pytest
import torch

import opsweep
from opsweep._backends.misspellings import near_operator_names


def test_an_operator_that_pytorch_lacks_for_a_dtype_is_an_error():
    def neg(x):
        return -x if x.dtype == torch.float32 else torch.bitwise_not(x)

    result = opsweep.check("neg shape=3 dtype=bf16", neg, framework="torch", isolate=False)
    assert (result.kind, "to decline" in result.reason) == ("error", True)


@pytest.mark.parametrize(("own", "status"), [(True, "unsupported"), (False, "fail")])
def test_jax_filtering_the_traceback_hides_nothing(own, status):
    @jax.jit
    def neg(x):
        if own:
            raise NotImplementedError
        return jax.numpy.asarray(x, order="F")

    assert opsweep.check("neg shape=3", neg, framework="jax", isolate=False).status == status


def test_a_built_in_backend_declines_what_its_library_lacks():
    result = opsweep.check("eigh shape=3x3 last=1", "jax", isolate=False)
    assert (result.status, "subset_by_index" in result.reason) == ("unsupported", True)


@pytest.mark.parametrize("module", ["torch", "torch.nn.functional", "jax.nn", "jax.numpy"])
def test_importing_all_of_a_library_is_no_misspelling(module):
    backend = type(opsweep)("kernels")
    exec(f"from {module} import *", vars(backend))
    assert near_operator_names(backend) == {}
