"""The graph set is what it claims to be, by checks that do not use opsweep."""

import itertools

import jax
import pytest
import torch
from graph_set import GRAPHS
from graph_set.cases import Case, sound_kernels
from graph_set.graph import F16, F32, HALVES, Run, as_tuple, gradients
from graph_set.inputs import FAMILIES
from graph_set.jax_forms import FORMS
from jax import numpy as jnp
from torch.nn import functional as nn

each_graph = pytest.mark.parametrize("graph", GRAPHS, ids=lambda graph: graph.name)
# More ones than f16 or bf16 can count: the sum stops at 2048 or 256.
MANY = 4096


def error(result, truth):
    """The largest relative distance of an output from its true value. NaN counts as huge."""
    pairs = zip(as_tuple(result), truth, strict=True)
    return max(((x - y).double().norm() / y.double().norm()).nan_to_num(1e9) for x, y in pairs)


@each_graph
def test_sound_kernels_compute_the_reference(graph):
    case = Case.draw(graph, graph.sizes[0], "normal", F32)
    for kernel in sound_kernels(graph, F32, compiled=False, jax_form=FORMS[graph.name]):
        # LoFi, the coarsest arithmetic, keeps five bits of one operand.
        limit = 2**-4 if kernel.arithmetic else 2**-19
        assert error(kernel.function(*case.args), case.truth) < limit, kernel.name


@each_graph
def test_every_fault_is_far_beyond_rounding_on_some_input(graph):
    planted, exposed = set(), set()
    for size, family in itertools.product(graph.sizes, FAMILIES):
        case = Case.draw(graph, size, family, F32)
        sound = as_tuple(Run(F32)(graph.emulation, case.args))
        # Indices are left out, since ties make them differ with no error at all.
        floats = sum(x.is_floating_point() for x in sound)
        limit = max(100 * error(sound[:floats], case.truth[:floats]), 2**-17)
        results = case.faulty_results()
        planted |= set(results)
        exposed |= {fault for fault, result in results.items() if error(result, sound) > limit}
    assert exposed == planted


@pytest.fixture
def native_kernels():
    """Without oneDNN, and on one thread, since each has a partial sum of its own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("dtype", HALVES)
def test_torch_sums_some_gradients_in_16_bits(dtype, native_kernels):
    rows, row = torch.ones(MANY, 16, dtype=dtype), torch.ones(16, dtype=dtype)
    layer_norm = gradients(lambda x, w, bias: nn.layer_norm(x, [16], w, bias))
    assert layer_norm(rows, rows, row, row)[2].max() <= MANY / 2
    lookup = gradients(lambda table, ids: nn.embedding(ids, table))
    assert lookup(rows, row[None], torch.zeros(MANY, dtype=torch.long))[0].max() <= MANY / 2


@pytest.mark.parametrize("dtype", HALVES)
def test_torch_sums_a_filter_gradient_in_16_bits(dtype, native_kernels):
    x = torch.ones(MANY, 2, 3, 3, dtype=dtype)
    assert gradients(nn.conv2d)(x[..., :1, :1], x, x[:2])[1].max() <= MANY / 2


@pytest.mark.parametrize("dtype", HALVES)
def test_torch_adds_the_windows_of_a_transposed_convolution_in_16_bits(dtype, native_kernels):
    small = [torch.finfo(dtype).eps / 2] * 8
    x = torch.tensor([[[[*small, 1, *small]]]], dtype=dtype)
    assert nn.conv_transpose2d(x, torch.ones_like(x))[0, 0, 0, 16] < x.sum()


def test_torch_overflows_f16_in_label_smoothing():
    logits, target = 100 * torch.eye(1, 1000, dtype=F16), torch.tensor([0])
    assert nn.cross_entropy(logits, target, label_smoothing=0.1).isinf()


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_jax_sums_in_16_bits(dtype):
    # Each small term is lost when added to 1 alone, but together they are four units of it.
    x = jnp.array([1] + [jnp.finfo(dtype).eps / 2] * 8, dtype)
    assert x.sum() > 1
    assert jnp.cumsum(x)[-1] == 1
    assert jax.lax.reduce_window(x, 0.0, jax.lax.add, (9,), (1,), "VALID") == 1
    assert jax.vjp(lambda y: jnp.broadcast_to(y, (9,)), x[0])[1](x)[0] == 1
    assert jax.vjp(lambda y: y[jnp.zeros(9, int)], x[:1])[1](x)[0] == 1
