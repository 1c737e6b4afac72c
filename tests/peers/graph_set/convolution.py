"""Convolutions and their gradients."""

from functools import partial

import torch
from torch.nn import functional as nn

from .graph import Graph, Kernel, gradients, in_f32
from .hardware import narrow_accumulator, on_hardware
from .winograd import fft, winograd


def conv(x, w, bias):
    return nn.conv2d(x, w, bias, padding=1)


def conv_inputs(source, batch, channels, filters, height, width):
    x = source.data(batch, channels, height, width)
    return x, source.weight(filters, channels, 3, 3), source.plain(filters, scale=0.1)


def implicit_gemm(dot, x, w, bias, padding=1):
    patches = nn.unfold(x, 3, padding=padding).mT
    y = dot(patches.flatten(0, 1), w.flatten(1).T) + bias
    return y.reshape(len(x), -1, x.shape[3] + 2 * padding - 2, len(w)).permute(0, 3, 1, 2)


def conv_kernel(run, x, w, bias):
    padded = nn.pad(x, (1, 1, 1, 1), "replicate" if run.has("edges replicated") else "constant")
    if run.has("right padding reads the next row"):
        padded[..., 1:-2, -1] = x[..., 1:, 0]
    if run.has("last channel dropped"):
        padded[:, -1] = 0
    if run.has("one corner of the padding not zeroed"):
        padded[-1, -1, -1, -1] = x[0, 0, 0, 0]
    narrow = run.has_in_halves("16-bit accumulator")
    dot = partial(narrow_accumulator, dtype=run.dtype) if narrow else torch.matmul
    return implicit_gemm(dot, padded, w, bias, padding=0)


def grouped_conv(x, w):
    return nn.conv1d(x, w, stride=2, padding=4, dilation=2, groups=3)


def grouped_kernel(run, x, w):
    x = nn.pad(x, (3, 5) if run.has("padding split unevenly") else (4, 4))
    windows = x.unfold(2, 9, 2)
    taps = windows[..., 2:7] if run.has("dilation ignored") else windows[..., ::2]
    taps = taps.unflatten(1, (3, -1))
    if run.has("last group starts a channel early"):
        taps = torch.cat([taps[:, :2], taps.flatten(1, 2).roll(1, 1)[:, None, -w.shape[1] :]], 1)
    return torch.einsum("ngclt,gkct->ngkl", taps, w.unflatten(0, (3, -1))).flatten(1, 2)


def strided_conv(x, w, bias):
    return nn.conv2d(x, w, bias, stride=2, padding=1)


def backward_inputs(source, batch, channels, filters, height, width):
    grad = source.plain(batch, filters, (height + 1) // 2, (width + 1) // 2)
    return grad, *conv_inputs(source, batch, channels, filters, height, width)


def conv_backward_kernel(run, grad, x, w, bias):
    taps = w.flip(2, 3) if run.has("filter flipped in the input gradient") else w
    grad, patches = grad.flatten(2), nn.unfold(x, 3, padding=1, stride=2)
    dx = nn.fold(taps.flatten(1).T @ grad, x.shape[2:], 3, padding=1, stride=2)
    if run.has("no gradient for the row that the stride leaves over"):
        dx[:, :, -1] = 0
    rows, columns = grad.transpose(0, 1).flatten(1), patches.mT.flatten(0, 1)
    dw = rows @ columns
    if run.has("weight gradient misses the last pixel"):
        dw = rows[:, :-1] @ columns[:-1]
    if run.has_in_halves("16-bit accumulator for the weight gradient"):
        dw = narrow_accumulator(rows, columns, run.dtype)
    return dx, dw.reshape(w.shape), rows.sum(1)


def transposed_conv(x, w, bias):
    return nn.conv_transpose2d(x, w, bias, stride=2, padding=1, output_padding=1)


def transposed_inputs(source, *size):
    x, w, bias = conv_inputs(source, *size)
    return x, w.transpose(0, 1).contiguous(), bias


def transposed_kernel(run, x, w, bias):
    size = [2 * each for each in x.shape[2:]]
    columns = w.flatten(1).T @ x.flatten(2)
    fold = partial(nn.fold, output_size=size, kernel_size=3, padding=1, stride=2)
    if run.has("bias added by every overlapping tap"):
        return fold(columns + bias.repeat_interleave(9)[:, None])
    if run.has("one overlapping tap lost at a tile's edge"):
        columns[:, 8::9, 31] = 0
    y = fold(columns)
    if run.has("output padding filled with the bias alone"):
        y[..., -1] = 0
    return y + bias[:, None, None]


FAST = {f"Winograd F({n}x{n})": partial(winograd, tile=n) for n in (2, 4, 6)} | {"FFT": fft}
GRAPHS = [
    Graph(
        "conv2d",
        conv,
        conv_inputs,
        [(2, 19, 10, 13, 11)],
        conv_kernel,
        [
            *on_hardware(implicit_gemm),
            *(Kernel(name, in_f32(f), True, arithmetic=("winograd",)) for name, f in FAST.items()),
        ],
    ),
    Graph(
        "grouped_conv1d",
        grouped_conv,
        lambda source, batch, length: (source.data(batch, 21, length), source.weight(15, 7, 5)),
        [(3, 203)],
        grouped_kernel,
    ),
    Graph(
        "conv2d_backward",
        gradients(strided_conv),
        backward_inputs,
        [(5, 7, 10, 22, 19)],
        conv_backward_kernel,
    ),
    Graph(
        "conv_transpose2d",
        transposed_conv,
        transposed_inputs,
        [(2, 19, 10, 9, 11)],
        transposed_kernel,
    ),
]
