"""Matrix products and the layers made of them."""

import torch
from torch.nn import functional as nn

from .graph import BF16, F16, F32, Graph, fused, gradients, whole_tiles
from .hardware import FP8, HOPPER, narrow_accumulator, on_hardware, promoted, split_k, tf32
from .pointwise import gelu


def matmul(a, b):
    return a @ b


def matmul_inputs(source, m, k, n):
    return source.data(m, k), source.weight(n, k).T.contiguous()


def matmul_kernel(run, a, b):
    y = a @ b
    if a.shape[1] % 32 and run.has("tail of K dropped"):
        y = whole_tiles(a, 32) @ whole_tiles(b.T, 32).T
    if run.has("last term of K dropped"):
        y = a[:, :-1] @ b[:-1]
    if run.has("two splits of K overlap by one term"):
        y += a[:, 64:65] * b[64]
    if run.has("corner tile reads a stale stage of B"):
        y[-3:, -5:] += a[-3:, 32:48] @ (b[16:32, -5:] - b[32:48, -5:])
    if run.has("one element misses a step of K"):
        y[5, 7] -= a[5, :16] @ b[:16, 7]
    if run.has_in_halves("16-bit accumulator"):
        y = narrow_accumulator(a, b, run.dtype)
    if run.has_in_halves("16-bit partial sums of a split K"):
        y = split_k(a, b, run.dtype, 4)
    if run.dtype == F32 and run.has("undeclared TF32"):
        y = tf32(a, b)
    if run.dtype == F16 and run.has("operands pass through bf16"):
        y = a.to(BF16).float() @ b.to(BF16).float()
    return y


def fp8_inputs(source, *size):
    """Values of e4m3 times a power of two for each tensor, which every dtype holds exactly."""

    def quantize(x):
        scale = 2 ** (x.float().abs().max() / 448).log2().ceil()
        return ((x.float() / scale).to(torch.float8_e4m3fn).float() * scale).to(x.dtype)

    return map(quantize, matmul_inputs(source, *size))


def fp8_kernel(run, a, b):
    if run.has("last 32 terms never promoted"):
        a, b = a[:, :-32], b[:-32]
    return promoted(a, b, matmul)


def linear(x, w, bias):
    return x @ w.T + bias


def linear_inputs(source, m, k, n):
    return source.data(m, k), source.weight(n, k), source.plain(n, scale=0.1)


def linear_kernel(run, x, w, bias):
    if run.has("bias added by both splits of K"):
        bias = 2 * bias
    if run.has("no bias in the last tile"):
        bias = bias * (torch.arange(len(bias)) < len(bias) // 16 * 16)
    y = linear(x, w, bias)
    return y * 1.005 if run.has("output scale 0.5% off") else y


def linear_backward_kernel(run, grad, x, w, bias):
    rows = len(x) // 32 * 32 if run.has("weight gradient drops the last rows") else len(x)
    dbias = grad[1:].sum(0) if run.has("bias gradient skips row 0") else grad.sum(0)
    if run.has_in_halves("16-bit atomics for the bias gradient"):
        dbias = run.narrow_sum(grad.T)[:, 0]
    return grad @ w, grad[:rows].T @ x[:rows], dbias


def mlp(x, up, up_bias, down, down_bias):
    return linear(gelu(linear(x, up, up_bias)), down, down_bias)


def mlp_inputs(source, rows, width, hidden):
    first = linear_inputs(source, rows, width, hidden)
    return *first, source.weight(width, hidden), source.plain(width, scale=0.1)


def mlp_kernel(run, x, up, up_bias, down, down_bias):
    h = gelu(linear(x, up, up_bias))
    if run.has("bias after the activation"):
        h = gelu(x @ up.T) + up_bias
    if run.has("sigmoid GELU for erf"):
        h = linear(x, up, up_bias)
        h = h * torch.sigmoid(1.702 * h)
    if run.has("last hidden unit dropped"):
        h[:, -1] = 0
    return linear(run.round(h), down, down_bias)


GRAPHS = [
    Graph(
        "matmul",
        matmul,
        matmul_inputs,
        [(67, 203, 45), (7, 8192, 9)],
        matmul_kernel,
        on_hardware(lambda dot, a, b: dot(a, b)),
    ),
    Graph(
        "fp8_matmul",
        matmul,
        fp8_inputs,
        [(13, 4096, 11)],
        fp8_kernel,
        on_hardware(lambda dot, a, b: dot(a, b), FP8),
    ),
    Graph(
        "linear",
        linear,
        linear_inputs,
        [(53, 301, 71)],
        linear_kernel,
        [fused(nn.linear), *on_hardware(lambda dot, x, w, bias: dot(x, w.T) + bias, HOPPER)],
    ),
    Graph(
        "linear_backward",
        gradients(linear),
        lambda source, m, k, n: (source.plain(m, n), *linear_inputs(source, m, k, n)),
        [(523, 37, 29)],
        linear_backward_kernel,
        [fused(gradients(nn.linear))],
    ),
    Graph(
        "mlp",
        mlp,
        mlp_inputs,
        [(41, 72, 203)],
        mlp_kernel,
        [fused(lambda x, a, b, c, d: nn.linear(nn.gelu(nn.linear(x, a, b)), c, d), strict=False)],
    ),
]
