"""Two kinds of attention, a quantised product and an upsampling."""

import math

import torch
from graph_set.graph import Graph, Kernel, in_f32
from torch.nn import functional as nn

CAP, WINDOW, TILE, GROUP = 30.0, 24, 16, 32
UPSAMPLED = (29, 37)


def _distances(length):
    return torch.arange(length)[:, None] - torch.arange(length)


def capped_attention(q, k, v):
    scores = CAP * torch.tanh(q @ k.mT * (q.shape[-1] ** -0.5 / CAP))
    back = _distances(q.shape[-2])
    return scores.masked_fill((back < 0) | (back >= WINDOW), -math.inf).softmax(-1) @ v


def capped_attention_kernel(run, q, k, v):
    window = WINDOW + run.has("window one key too wide")
    # The cap bounds the scores, so a finite start spares the case of a tile with no keys.
    top, total, out = torch.full_like(q[..., :1], -CAP), 0, 0
    tiles = k.split(TILE, -2), v.split(TILE, -2), _distances(q.shape[-2]).split(TILE, -1)
    for keys, values, back in zip(*tiles, strict=True):
        x = q @ keys.mT * (q.shape[-1] ** -0.5 / CAP)
        capped = x.clamp(-1, 1) if run.has("clamp in place of tanh") else x.tanh()
        if run.has("tanh from an exponential that overflows"):
            capped = (2 * x).expm1() / ((2 * x).exp() + 1)
        scores = (CAP * capped).masked_fill((back < 0) | (back >= window), -math.inf)
        new_top = torch.maximum(top, scores.amax(-1, keepdim=True))
        p, rescale, top = (scores - new_top).exp(), (top - new_top).exp(), new_top
        total = total * rescale + p.sum(-1, keepdim=True)
        out = out * rescale + run.round(p) @ values
    return out / total


def decayed_attention(q, k, v, log_decay):
    back = _distances(q.shape[-2])
    decay = (log_decay[:, None, None] * back.clamp(min=0)).exp().tril()
    return (q @ k.mT * q.shape[-1] ** -0.5 * decay) @ v


def recurrent_attention(q, k, v, log_decay):
    state, rows = 0, []
    for t in range(q.shape[1]):
        state = state * log_decay.exp()[:, None, None] + k[:, t, :, None] * v[:, t, None]
        rows.append(q[:, t, None] @ state)
    return torch.cat(rows, 1) * q.shape[-1] ** -0.5


def decayed_attention_kernel(run, q, k, v, log_decay):
    rate = log_decay[:, None, None]
    if run.has_in_halves("decay factor rounded to the input type"):
        rate = run.round(rate.exp()).log()
    state, rows = q.new_zeros(len(q), k.shape[-1], v.shape[-1]), []
    for queries, keys, values in zip(*(x.split(TILE, 1) for x in (q, k, v)), strict=True):
        length = queries.shape[1]
        step = torch.arange(length)[:, None]
        inside = queries @ keys.mT * (rate * _distances(length)).exp().tril()
        age = step if run.has("carried state read one step too early") else step + 1
        rows.append(inside @ values + (queries @ state) * (rate * age).exp())
        if not run.has("state not decayed between chunks"):
            state = state * (rate * length).exp()
        state = state + (keys * (rate * (length - 1 - step)).exp()).mT @ values
    return torch.cat(rows, 1) * q.shape[-1] ** -0.5


def int8_matmul(x, codes, scales):
    return x @ (codes.to(x.dtype) * scales.repeat_interleave(GROUP, 1)).T


def int8_matmul_kernel(run, x, codes, scales):
    if run.has("-128 read as -127"):
        codes = codes.clamp(min=-127)
    if run.has("last group takes the scale before it"):
        scales = torch.cat([scales[:, :-1], scales[:, -2:-1]], 1)
    out = 0
    for part, group, scale in zip(x.split(GROUP, 1), codes.split(GROUP, 1), scales.T, strict=True):
        out = out + part @ group.float().T * scale
        if run.has_in_halves("groups accumulated in the input type"):
            out = run.round(out)
    return out


def upsample(x):
    return nn.interpolate(x, UPSAMPLED, mode="bilinear")


def upsample_kernel(run, x):
    wraps = run.has("neighbour past the edge wraps around")
    for dim in (-1, -2):
        old, new = x.shape[dim], UPSAMPLED[dim]
        position = ((torch.arange(new) + 0.5) * (old / new) - 0.5).clamp(min=0)
        if run.has("corners aligned"):
            position = torch.linspace(0, old - 1, new)
        if run.has_in_halves("coordinates in the input type"):
            position = run.round(position)
        low, weight = position.long(), position.frac().reshape(-1, *[1] * (-1 - dim))
        high = (low + 1) % old if wraps else (low + 1).clamp(max=old - 1)
        x = x.index_select(dim, low).lerp(x.index_select(dim, high), weight)
    return x


def attention_inputs(source, *shape):
    return source.data(*shape), source.data(*shape), source.plain(*shape)


def decayed_inputs(source, heads, *shape):
    # From a memory of a few tokens to one longer than the sequence.
    log_decay = -torch.logspace(-0.7, -2.3, heads)
    return *attention_inputs(source, heads, *shape), log_decay.to(source.dtype)


def int8_inputs(source, rows, columns, depth):
    codes = (source.indices(256, columns, depth) - 128).to(torch.int8)
    # Uniform codes have a deviation of 74, so this keeps the data's variance.
    scales = (0.3 * source.normal(columns, depth // GROUP)).exp() / (74 * depth**0.5)
    return source.data(rows, depth), codes, scales.to(source.dtype)


GRAPHS = [
    Graph(
        "capped_window_attention",
        capped_attention,
        attention_inputs,
        [(2, 75, 32)],
        capped_attention_kernel,
    ),
    Graph(
        "decayed_linear_attention",
        decayed_attention,
        decayed_inputs,
        [(3, 70, 24)],
        decayed_attention_kernel,
        [Kernel("recurrent", in_f32(recurrent_attention), strict=True)],
    ),
    Graph("int8_matmul", int8_matmul, int8_inputs, [(7, 23, 640)], int8_matmul_kernel),
    Graph(
        "bilinear_upsample",
        upsample,
        lambda source, *shape: (source.data(*shape),),
        [(2, 5, 13, 17)],
        upsample_kernel,
    ),
]
