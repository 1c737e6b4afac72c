"""What a user's function allocates with PyTorch is guarded, and PyTorch works as ever."""

import ctypes

import jax.numpy as jnp
import pytest
import torch
from torch import empty

import opsweep
from opsweep._backends import torch_allocations
from opsweep._backends.framework import is_out_of_memory

NEG = "neg shape=1000"


@pytest.fixture(params=["host", "device"])
def check(request, monkeypatch):
    """For "device", the host's tensors are guarded as a GPU's are."""
    if request.param == "device":
        allocators = torch_allocations._ALLOCATORS
        monkeypatch.setitem(allocators, "cpu", allocators["cuda"])
    return lambda function, case=NEG: opsweep.check(
        case, function, framework="torch", isolate=False
    )


def store_without_mask(y):
    ctypes.memset(y.data_ptr() + y.nbytes, 0, 96)
    return y


ALLOCATORS = {
    "empty": lambda x: empty(x.shape),
    "empty_like": torch.empty_like,
    "new_empty": lambda x: x.new_empty(x.shape),
    "empty_strided": lambda x: torch.empty_strided(x.shape, x.stride()),
    "Tensor": lambda x: torch.Tensor(len(x)),
    "zeros": lambda x: torch.zeros(x.shape),
    "zeros_like": torch.zeros_like,
    "full": lambda x: torch.full(x.shape, 2.0),
    "new_ones": lambda x: x.new_ones(x.shape),
    "clone": torch.clone,
}


@pytest.mark.parametrize("allocate", ALLOCATORS.values(), ids=ALLOCATORS)
def test_a_store_without_a_mask(check, allocate):
    check(lambda x: torch.neg(x, out=allocate(x))).assert_passed()
    result = check(lambda x: store_without_mask(torch.neg(x, out=allocate(x))))
    assert result.kind == "overrun"
    assert "wrote past the end of y, which the kernel allocated: bytes 4000 to" in result.reason


@pytest.mark.parametrize("case", [NEG, f"{NEG} dtype=bf16 input=nan"])
def test_an_element_that_is_left_out(check, case):
    def neg(x):
        y = torch.empty_like(x)
        y[1:] = -x[1:]
        return y

    result = check(neg, case)
    assert (result.kind, result.wrong) == ("unwritten", 1)


def test_scratch_that_is_freed_or_cached(check):
    def with_scratch(x):
        store_without_mask(torch.empty(7))
        return -x

    assert "a tensor of the kernel's own, from empty" in check(with_scratch).reason
    cache = []

    def with_cache(x):
        if not cache:
            with torch.inference_mode():
                cache.append(torch.full([3], -1.0))
        if len(x) == 2:
            store_without_mask(cache[0])
        return x * cache[0][0]

    kinds = [check(with_cache, f"neg shape={n}").kind for n in (1, 2, 3)]
    assert kinds == [None, "overrun", None]


@torch.library.custom_op("tests::neg", mutates_args=())
def custom_neg(x: torch.Tensor, strays: bool) -> torch.Tensor:
    y = torch.neg(x, out=torch.empty_like(x))
    return store_without_mask(y) if strays else y


custom_neg.register_fake(lambda x, strays: torch.empty_like(x))
custom_neg.register_autograd(lambda context, grad: (custom_neg(grad, False), None))


def test_custom_operators_and_autograd(check):
    def neg_bw(grad, x):
        return torch.autograd.grad(custom_neg(x.requires_grad_(), False), x, grad)

    check(neg_bw, "neg_bw shape=9").assert_passed()
    assert check(lambda x: custom_neg(x, True)).kind == "overrun"


@pytest.mark.parametrize("strays", [False, True])
def test_torch_compile_still_compiles(check, strays):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(lambda x: custom_neg(x + 0, strays), backend=backend, fullgraph=True)
    assert check(compiled).kind == ("overrun" if strays else None)
    assert len(graphs) == 1


def test_torch_compile_may_be_imported_by_the_call():
    def neg(x):
        def traced(x):
            assert torch.compiler.is_compiling()
            return torch.cond(x.sum() > 0, lambda x: -x, lambda x: 0 - x, [x])

        return torch.compile(traced, backend="aot_eager", fullgraph=True)(x)

    opsweep.check(NEG, neg, framework="torch").assert_passed()


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_tensors_work_as_ever(check):
    matrix = torch.tensor([[1j, 2], [3, 4 - 1j]])
    inverse = torch.linalg.pinv(matrix)

    def neg(x):
        assert torch.equal(torch.linalg.pinv(matrix), inverse)
        assert torch.ones(2).resize_(5000)[:2].tolist() == [1, 1]
        assert torch.zeros(3, 3).to_sparse().clone()._nnz() == 0
        assert torch.vmap(torch.zeros_like)(x).shape == x.shape
        like = torch.empty_like(torch.empty(2, 3, 4, 5, memory_format=torch.channels_last))
        assert (like.stride(), like.storage_offset()) == ((60, 1, 15, 3), 0)
        assert like.data_ptr() % 64 == 0
        assert torch.zeros(2, requires_grad=True).is_leaf
        return torch.neg(x, out=torch.empty(1))

    check(neg).assert_passed()


@pytest.mark.parametrize(
    "exhaust",
    [lambda: torch.empty(1 << 50), lambda: jnp.ones(1 << 46).tolist()],
)
def test_the_frameworks_words_for_a_lack_of_memory_are_known(exhaust):
    with pytest.raises(RuntimeError) as raised:
        exhaust()
    assert is_out_of_memory(raised.value)
    assert is_out_of_memory(torch.OutOfMemoryError())
    assert not is_out_of_memory(RuntimeError("out of range"))
