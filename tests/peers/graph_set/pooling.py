"""Pooling with 3x3 windows, a stride of 2 and a padding of 1, and its gradients."""

import math

import torch
from torch.nn import functional as nn

from .graph import Graph, gradients


def _windows(x, fill=0.0):
    return nn.pad(x, (1, 1, 1, 1), value=fill).unfold(2, 3, 2).unfold(3, 3, 2).flatten(4)


def _scatter(windows, like):
    return nn.fold(windows.movedim(4, 2).flatten(3).flatten(1, 2), like.shape[2:], 3, 1, 1, 2)


def max_pool(x):
    return nn.max_pool2d(x, 3, 2, 1)


def max_pool_kernel(run, x):
    windows = _windows(x, 0.0 if run.has("padding filled with 0") else -math.inf)
    if run.has("last column not read"):
        windows[..., -1, 1::3] = -math.inf
    top = windows.amax(-1)
    return top.clamp(min=torch.finfo().tiny) if run.has("maximum starts at FLT_MIN") else top


def max_pool_backward_kernel(run, grad, x):
    windows = _windows(x, -math.inf)
    chosen = nn.one_hot(windows.argmax(-1), 9)
    if run.has("every tied element gets the gradient"):
        chosen = windows == windows.amax(-1, keepdim=True)
    dx = _scatter(grad[..., None] * chosen, x)
    if run.has("overlapping windows overwrite"):
        where = nn.max_pool2d(x, 3, 2, 1, return_indices=True)[1].flatten(2)
        dx = torch.zeros_like(x).flatten(2).scatter(2, where, grad.flatten(2)).reshape(x.shape)
    return dx


def average_pool(x):
    return nn.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


def _counts(run, x):
    counts = _windows(torch.ones_like(x)).sum(-1)
    if run.has("padding counts in the divisor"):
        counts[:] = 9
    if run.has("last corner's divisor clipped on one side only"):
        counts[..., -1, -1] = 6
    return counts


def average_pool_kernel(run, x):
    scale = 1 / _counts(run, x)
    if run.has("reciprocal in 8-bit fixed point"):
        scale = (scale * 256).round() / 256
    return _windows(x).sum(-1) * scale


def average_pool_backward_kernel(run, grad, x):
    return _scatter((grad / _counts(run, x))[..., None].expand(*grad.shape, 9), x)


def image(source, *shape):
    return (source.data(*shape),)


def gradient_and_image(source, batch, channels, height, width):
    grad = source.plain(batch, channels, (height + 1) // 2, (width + 1) // 2)
    return grad, source.data(batch, channels, height, width)


SIZES = [(2, 7, 23, 29)]
GRAPHS = [
    Graph("max_pool", max_pool, image, SIZES, max_pool_kernel),
    Graph(
        "max_pool_backward",
        gradients(max_pool),
        gradient_and_image,
        SIZES,
        max_pool_backward_kernel,
    ),
    Graph("average_pool", average_pool, image, SIZES, average_pool_kernel),
    Graph(
        "average_pool_backward",
        gradients(average_pool),
        gradient_and_image,
        SIZES,
        average_pool_backward_kernel,
    ),
]
