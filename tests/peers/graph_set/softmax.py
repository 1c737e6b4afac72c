"""Softmax and the losses built on it."""

import math

import torch
from torch.nn import functional as nn

from .graph import Graph, Kernel, fused, gradients, in_f32, pad_to, whole_tiles

IGNORED, SMOOTHING = -100, 0.1


def softmax(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def log_softmax(x):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def rows(source, *shape):
    return (source.data(*shape),)


def online_statistics(run, x, tile=128):
    """Each row's maximum and sum of exponentials, in one pass over its tiles."""
    if run.has("masked loads filled with 0"):
        x = pad_to(x, tile)
    if run.has("tail left out of the sum"):
        x = whole_tiles(x, tile)
    if run.has("no max subtraction"):
        return 0, x.exp().sum(-1, keepdim=True)
    top, total = torch.full_like(x[:, :1], -math.inf), 0
    tiles = x.split(tile, -1)
    for part in tiles:
        new = top.maximum(part.amax(-1, keepdim=True))
        stale = part is tiles[-1] and run.has("sum not rescaled at the last tile")
        total = total * (1 if stale else (top - new).exp())
        top, total = new, total + (part - new).exp().sum(-1, keepdim=True)
    if run.has_in_halves("16-bit sum"):
        total = run.narrow_sum((x - top).exp(), lanes=8)
    return top, total


def softmax_kernel(run, x):
    if run.has("log2(e) taken as 1.44"):
        x = x * (1.44 * math.log(2))
    if run.has("logits clamped to 50"):
        x = x.clamp(-50, 50)
    top, total = online_statistics(run, x)
    if run.has("eps of 1e-3 in the denominator"):
        total = total + 1e-3
    return (x - top).exp() / total


def exp2_softmax(x):
    """Scales before it subtracts, as kernels do to use one fused multiply-add and exp2."""
    e = torch.exp2(x * math.log2(math.e) - x.amax(-1, keepdim=True) * math.log2(math.e))
    return e * e.sum(-1, keepdim=True).reciprocal()


def log_softmax_kernel(run, x):
    if run.has("log of a softmax with eps"):
        return (softmax(x) + 1e-12).log()
    top, total = online_statistics(run, x)
    return x - top - total.log()


def library_softmax(x):
    return torch.softmax(x, -1)


def softmax_backward_kernel(run, grad, x):
    y = softmax(x)
    terms = whole_tiles(grad * y, 128) if run.has("tail left out of the row term") else grad * y
    row = grad * y if run.has("only the Jacobian's diagonal") else terms.sum(-1, keepdim=True)
    return y * (grad - row)


def _smoothed_loss(log_p, target):
    kept = target != IGNORED
    picked = log_p.gather(1, target.clamp(min=0)[:, None])[:, 0]
    return -((1 - SMOOTHING) * picked + SMOOTHING * log_p.mean(1)) * kept


def cross_entropy(x, target):
    return _smoothed_loss(torch.log_softmax(x, 1), target)


def through_logsumexp(x, target):
    return _smoothed_loss(x - x.logsumexp(1, keepdim=True), target)


def library_cross_entropy(x, target):
    return nn.cross_entropy(x, target, reduction="none", label_smoothing=SMOOTHING)


def cross_entropy_inputs(source, count, classes):
    target = source.indices(classes, count)
    target[0], target[3::17] = classes - 1, IGNORED
    return source.data(count, classes), target


def cross_entropy_kernel(run, x, target):
    if run.has("ignored rows count as class 0"):
        target = target.clamp(min=0)
    top, total = online_statistics(run, x)
    log_p = x - top - total.log()
    if run.has("smoothing left out"):
        return nn.nll_loss(log_p, target, reduction="none")
    return _smoothed_loss(log_p, target)


def mean_loss(x, target):
    return nn.cross_entropy(x, target)


def mean_loss_backward_kernel(run, grad, x, target):
    kept = (target != IGNORED)[:, None]
    count = len(x) if run.has("ignored rows count in the mean") else kept.sum()
    hot = nn.one_hot(target.clamp(min=0), x.shape[1])
    if run.has("target missed in the last class"):
        hot[:, -1] = 0
    p = softmax(x)
    if run.has("probabilities under 2^-12 skipped"):
        p = p * (p > 2**-12)
    if run.has("ignored rows keep a gradient"):
        kept = 1
    return (p - hot) * kept * (grad / count)


SIZES = [(37, 1003), (301, 16), (5, 8192)]
GRAPHS = [
    Graph(
        "softmax",
        softmax,
        rows,
        SIZES,
        softmax_kernel,
        [fused(library_softmax), Kernel("exp2", in_f32(exp2_softmax), strict=True)],
    ),
    Graph(
        "log_softmax",
        log_softmax,
        rows,
        SIZES[:2],
        log_softmax_kernel,
        # In 16 bits on the CPU, its error is well above that of a single rounding.
        [fused(lambda x: torch.log_softmax(x, -1), strict=False)],
    ),
    Graph(
        "softmax_backward",
        gradients(library_softmax),
        lambda source, *shape: (source.plain(*shape), source.data(*shape)),
        [(37, 333)],
        softmax_backward_kernel,
    ),
    Graph(
        "cross_entropy",
        cross_entropy,
        cross_entropy_inputs,
        [(61, 1003)],
        cross_entropy_kernel,
        [fused(library_cross_entropy, strict=False)],
        alternatives=[through_logsumexp],
    ),
    Graph(
        "cross_entropy_backward",
        gradients(mean_loss),
        lambda source, *size: (source.gain(1)[0], *cross_entropy_inputs(source, *size)),
        [(61, 1003)],
        mean_loss_backward_kernel,
    ),
]
