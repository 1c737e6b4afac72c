"""RMS, layer, group and batch normalization."""

import torch
from torch.nn import functional as nn

from .graph import F32, Graph, fused, gradients, pad_to, whole_tiles

EPS, GROUPS, MOMENTUM = 1e-5, 4, 0.1


def mean(x):
    return x.mean(-1, keepdim=True)


def rms_norm(x, w):
    return x * torch.rsqrt(mean(x * x) + EPS) * w


def library_rms_norm(x, w):
    return nn.rms_norm(x, w.shape, w, EPS)


def rms_inputs(source, rows, width):
    return source.data(rows, width), source.gain(width)


def inverse_root(run, variance):
    if run.has("eps outside the root"):
        return 1 / (variance.sqrt() + EPS)
    return torch.rsqrt(variance + (1e-6 if run.has("eps of 1e-6 for 1e-5") else EPS))


def rms_kernel(run, x, w):
    squares, count = x * x, x.shape[-1]
    if run.has("last column left out of the sum"):
        squares = squares[:, :-1]
    if run.has("divides by the padded width"):
        count = pad_to(x, 16).shape[-1]
    total = squares.sum(-1, keepdim=True)
    if run.has_in_halves("16-bit sum"):
        total = run.narrow_sum(squares, lanes=8)
    scale = inverse_root(run, total / count)
    if run.has("last row uses its neighbour's scale"):
        scale[-1] = scale[-2]
    return x * scale * w


def add_rms_norm(x, residual, w):
    """As in Llama's code, whose casts are part of the reference."""
    total = x + residual
    wide = total.to(torch.promote_types(x.dtype, F32))
    return (wide * torch.rsqrt(mean(wide * wide) + EPS)).to(x.dtype) * w, total


def add_rms_kernel(run, x, residual, w):
    total = x + residual
    measured = x if run.has("scale taken before the residual") else total
    y = run.round(total * torch.rsqrt(mean(measured * measured) + EPS)) * w
    if run.has("tail of the residual not updated"):
        total[:, -3:] = residual[:, -3:]
    return y, total


def rms_backward_kernel(run, grad, x, w):
    scale = torch.rsqrt(mean(x * x) + (0 if run.has("no eps in the backward pass") else EPS))
    unit = x * scale
    row = mean(grad * unit) if run.has("row term lacks the weight") else mean(grad * w * unit)
    terms = (grad * unit).T
    if run.has("weight gradient drops the last rows"):
        terms = whole_tiles(terms, 8)
    return (grad * w - unit * row) * scale, terms.sum(1)


def standardize(x):
    centered = x - mean(x)
    return centered * torch.rsqrt(mean(centered * centered) + EPS)


def layer_norm(x, w, bias):
    return standardize(x) * w + bias


def library_layer_norm(x, w, bias):
    return nn.layer_norm(x, w.shape, w, bias, EPS)


def layer_inputs(source, *shape):
    return source.data(*shape), source.gain(shape[1]), source.plain(shape[1])


def moments(run, x):
    center, count = mean(x), x.shape[-1]
    if run.has("one-pass variance"):
        return center, (mean(x * x) - center * center).clamp(min=0)
    if run.has("padding counts in the variance"):
        x = pad_to(x, 32)
    if run.has("variance over n - 1"):
        count -= 1
    return center, ((x - center) ** 2).sum(-1, keepdim=True) / count


def layer_kernel(run, x, w, bias):
    center, variance = moments(run, x)
    if run.has_in_halves("16-bit sum for the mean"):
        center = run.narrow_sum(x / x.shape[-1], lanes=8)
    return (x - center) * inverse_root(run, variance) * w + bias


def layer_backward_kernel(run, grad, x, w, bias):
    unit, weighted = standardize(x), grad * w
    scale = torch.rsqrt(mean((x - mean(x)) ** 2) + EPS)
    shift = 0 if run.has("no term for the mean") else mean(weighted)
    slope = 0 if run.has("no term for the variance") else mean(weighted * unit)
    if run.has("variance term over n - 1"):
        slope = slope * x.shape[1] / (x.shape[1] - 1)
    dw = (grad * unit).sum(0)
    if run.has_in_halves("16-bit atomics for the weight gradient"):
        dw = run.narrow_sum((grad * unit).T)[:, 0]
    return (weighted - shift - unit * slope) * scale, dw, grad.sum(0)


def group_norm(x, w, bias):
    return standardize(x.reshape(len(x), GROUPS, -1)).reshape(x.shape) * w[:, None] + bias[:, None]


def group_kernel(run, x, w, bias):
    groups = x.reshape(len(x), GROUPS, -1)
    center, variance = moments(run, groups)
    if run.has("merge of variances ignores their means"):
        variance = mean(x.var(-1, correction=0).reshape(len(x), GROUPS, -1))
    unit = ((groups - center) * torch.rsqrt(variance + EPS)).reshape(x.shape)
    return unit * w[:, None] + bias[:, None]


def _by_channel(x):
    return x.transpose(0, 1).flatten(1)


def batch_norm(x, w, bias, running_mean, running_variance):
    channels = _by_channel(x)
    center, count = mean(channels), channels.shape[1]
    variance = mean((channels - center) ** 2)
    return (
        (x - center) * torch.rsqrt(variance + EPS) * w[:, None] + bias[:, None],
        (1 - MOMENTUM) * running_mean + MOMENTUM * center[:, 0],
        (1 - MOMENTUM) * running_variance + MOMENTUM * count / (count - 1) * variance[:, 0],
    )


def library_batch_norm(x, w, bias, *running):
    running = [each.clone() for each in running]
    return nn.batch_norm(x, *running, w, bias, True, MOMENTUM, EPS), *running


def batch_inputs(source, *shape):
    return *layer_inputs(source, *shape), source.plain(shape[1]), source.gain(shape[1])


def batch_kernel(run, x, w, bias, running_mean, running_variance):
    channels = _by_channel(x)
    center, variance = moments(run, channels)
    y = (x - center) * inverse_root(run, variance) * w[:, None] + bias[:, None]
    count = channels.shape[1]
    if not run.has("running variance is biased"):
        variance = variance * count / (count - 1)
    momentum = 1 - MOMENTUM if run.has("momentum of the mean reversed") else MOMENTUM
    running_mean = running_mean.lerp(center[:, 0], momentum)
    return y, running_mean, running_variance.lerp(variance[:, 0], MOMENTUM)


SIZES = [(37, 1003), (301, 16), (5, 8192)]
GRAPHS = [
    Graph("rms_norm", rms_norm, rms_inputs, SIZES, rms_kernel, [fused(library_rms_norm)]),
    Graph(
        "add_rms_norm",
        add_rms_norm,
        lambda source, *shape: (source.data(*shape), *rms_inputs(source, *shape)),
        [(29, 515)],
        add_rms_kernel,
    ),
    Graph(
        "rms_norm_backward",
        gradients(rms_norm),
        lambda source, *shape: (source.plain(*shape), *rms_inputs(source, *shape)),
        [(67, 203)],
        rms_backward_kernel,
        [fused(gradients(library_rms_norm))],
    ),
    Graph("layer_norm", layer_norm, layer_inputs, SIZES, layer_kernel, [fused(library_layer_norm)]),
    Graph(
        "layer_norm_backward",
        gradients(layer_norm),
        lambda source, *shape: (source.plain(*shape), *layer_inputs(source, *shape)),
        [(67, 203), (523, 16)],
        layer_backward_kernel,
        [fused(gradients(library_layer_norm), strict=False)],
    ),
    Graph(
        "group_norm",
        group_norm,
        layer_inputs,
        [(3, 12, 143), (19, 8, 9)],
        group_kernel,
        [fused(lambda x, w, bias: nn.group_norm(x, GROUPS, w, bias, EPS))],
    ),
    Graph(
        "batch_norm",
        batch_norm,
        batch_inputs,
        [(5, 13, 143), (2, 67, 9)],
        batch_kernel,
        # With 16-bit parameters, its error is twice that of a single rounding.
        [fused(library_batch_norm, strict=False)],
    ),
]
