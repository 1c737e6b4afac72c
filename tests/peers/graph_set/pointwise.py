"""Activations and rotary embedding."""

import math

import torch
from torch.nn import functional as nn

from .graph import Graph, fused, gradients


def gelu(x):
    return 0.5 * x * (1 + torch.erf(x * math.sqrt(0.5)))


def gelu_kernel(run, x):
    if run.has("tanh GELU for erf"):
        return nn.gelu(x, approximate="tanh")
    scale = 0.7 if run.has("root of a half taken as 0.7") else math.sqrt(0.5)
    argument = (x * scale).clamp(-2.5, 2.5) if run.has("erf's argument clamped") else x * scale
    return 0.5 * x * (1 + argument.erf())


def gelu_backward_kernel(run, grad, x):
    if run.has("gradient of tanh GELU"):
        return gradients(lambda x: nn.gelu(x, approximate="tanh"))(grad, x)
    density = torch.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    if run.has("density cut off beyond 3"):
        density = density * (x.abs() < 3)
    return grad * (0.5 * (1 + torch.erf(x * math.sqrt(0.5))) + x * density)


def swiglu(gate, up):
    return gate * torch.sigmoid(gate) * up


def library_swiglu(gate, up):
    return nn.silu(gate) * up


def swiglu_kernel(run, gate, up):
    if run.has("gate clamped to 7"):
        gate = gate.clamp(max=7)
    sigmoid = 1 / (1 + torch.exp(-gate))
    if run.has("sigmoid as exp / (1 + exp)"):
        sigmoid = gate.exp() / (1 + gate.exp())
    y = gate * sigmoid * up
    if run.has("last element not written"):
        y[-1, -1] = 0
    return y


def swiglu_backward_kernel(run, grad, gate, up):
    sigmoid = torch.sigmoid(gate)
    slope = 0 if run.has("no term for the sigmoid's slope") else gate * sigmoid * (1 - sigmoid)
    dup = grad * gate * sigmoid
    if run.has("tail reads up after its gradient overwrote it"):
        up = torch.cat([up[:, :-1], dup[:, -1:]], 1)
    return grad * up * (sigmoid + slope), dup


def rope(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def rope_inputs(source, heads, length, width):
    angles = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(0, width, 2).double() / width)
    tables = (table.to(source.dtype) for table in (angles.cos(), angles.sin()))
    return source.data(heads, length, width), *tables


def rope_kernel(run, x, cos, sin):
    if run.has("positions restart at each tile"):
        cos, sin = (table[torch.arange(len(table)) % 64] for table in (cos, sin))
    if run.has("lowest frequency not rotated"):
        cos, sin = nn.pad(cos[:, :-1], (0, 1), value=1), nn.pad(sin[:, :-1], (0, 1))
    if run.has("interleaved pairs for halves"):
        y = rope(torch.cat([x[..., ::2], x[..., 1::2]], -1), cos, sin)
        return torch.stack(y.chunk(2, -1), -1).flatten(-2)
    first, second = x.chunk(2, -1)
    rotated = first * cos - second * sin
    if run.has("second half reads the rotated first"):
        first = rotated
    return torch.cat([rotated, second * cos + first * sin], -1)


def operands(count, backward=False):
    def inputs(source, *shape):
        grad = [source.plain(*shape)] if backward else []
        return *grad, *(source.data(*shape) for _ in range(count))

    return inputs


SIZES = [(37, 515)]
GRAPHS = [
    Graph("gelu", gelu, operands(1), SIZES, gelu_kernel, [fused(nn.gelu)]),
    Graph(
        "gelu_backward",
        gradients(gelu),
        operands(1, backward=True),
        SIZES,
        gelu_backward_kernel,
        [fused(gradients(nn.gelu))],
    ),
    Graph("swiglu", swiglu, operands(2), SIZES, swiglu_kernel, [fused(library_swiglu, False)]),
    Graph(
        "swiglu_backward",
        gradients(swiglu),
        operands(2, backward=True),
        SIZES,
        swiglu_backward_kernel,
        [fused(gradients(library_swiglu), strict=False)],
    ),
    Graph("rope", rope, rope_inputs, [(5, 77, 48)], rope_kernel),
]
