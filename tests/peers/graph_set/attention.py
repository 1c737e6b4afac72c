"""Attention on heads x length x width, and a transformer block."""

import math
from functools import partial

import torch
from torch.nn import functional as nn

from .graph import Graph, fused, gradients
from .norms import library_rms_norm, rms_norm
from .pointwise import library_swiglu, swiglu

TILE, BLOCK_HEADS = 32, 3


def _future(queries, keys, offset=0):
    return torch.arange(keys) > torch.arange(queries)[:, None] + offset


def attention(q, k, v, causal=False):
    k, v = (x.repeat_interleave(len(q) // len(k), 0) for x in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(_future(*scores.shape[1:]), -math.inf)
    return torch.softmax(scores, -1) @ v


def library_attention(q, k, v, causal=False):
    batch = q[None], k[None], v[None]
    return nn.scaled_dot_product_attention(*batch, is_causal=causal, enable_gqa=True)[0]


def attention_inputs(source, heads, kv_heads, queries, keys, width):
    shapes = (heads, queries, width), (kv_heads, keys, width), (kv_heads, keys, width)
    return [source.data(*shape) for shape in shapes]


def online_attention(run, scores, v, plants=lambda fault: False):
    """Flash attention's loop over tiles of keys. Returns the output and the log-sum-exp."""
    top, total, out = torch.full_like(scores[..., :1], -math.inf), 0, 0
    for start in range(0, v.shape[1], TILE):
        part = scores[..., start : start + TILE]
        new = top.maximum(part.amax(-1, keepdim=True))
        rescale, p = (top - new).exp(), (part - new).exp()
        total = total * rescale + p.sum(-1, keepdim=True)
        if start + TILE >= v.shape[1] and plants("output not rescaled at the last tile"):
            rescale = 1
        if plants("small rescales of the output skipped"):
            rescale = torch.where(rescale > 0.9, 1, rescale)
        top, out = new, out * rescale + run.round(p) @ v[:, start : start + TILE]
        if run.dtype.itemsize == 2 and plants("16-bit output accumulator"):
            out = run.round(out)
    return out / total, top + total.log()


def flash(run, q, k, v):
    if run.has("masked keys loaded as 0"):
        k, v = (nn.pad(x, (0, 0, 0, -x.shape[1] % TILE)) for x in (k, v))
    if run.has("last key dropped"):
        k, v = k[:, :-1], v[:, :-1]
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if run.has("logit scale 1% off"):
        scores = scores * 1.01
    if run.has("scale from the padded head width"):
        scores = q @ k.mT * 64**-0.5
    if run.has("splits of the keys merged with equal weights"):
        halves = zip(scores.chunk(2, -1), v.chunk(2, 1), strict=True)
        return sum(online_attention(run, *half)[0] for half in halves) / 2
    return online_attention(run, scores, v, run.has)[0]


def causal_flash(run, q, k, v):
    heads, length = torch.arange(len(q)), q.shape[1]
    shared = heads % len(k) if run.has("heads grouped by stride") else heads // (len(q) // len(k))
    scores = q @ k[shared].mT * q.shape[-1] ** -0.5
    mask = _future(length, length, 1 if run.has("mask lets one future key in") else 0)
    if run.has("last query cannot see its own key"):
        mask[-1, -1] = True
    if run.has("partial diagonal tile not masked"):
        mask[-(length % TILE) :] = False
    masked = scores.masked_fill(mask, -math.inf)
    if run.has("mask adds -1000"):
        masked = scores - 1000 * mask
    return online_attention(run, masked, v[shared])[0]


def flash_backward(run, grad, q, k, v):
    """The row term comes from the stored output, and P and dS are rounded before products."""
    group, length, scale = len(q) // len(k), q.shape[1], q.shape[-1] ** -0.5
    k, v = (x.repeat_interleave(group, 0) for x in (k, v))
    scores = (q @ k.mT * scale).masked_fill(_future(length, length), -math.inf)
    out, lse = online_attention(run, scores, v)
    if run.has_in_halves("log-sum-exp stored in 16 bits"):
        lse = run.round(lse)
    row = (grad * run.round(out)).sum(-1, keepdim=True)
    if run.has("no row term for the last query"):
        row[:, -1] = 0
    p = (scores - lse).exp()
    ds = run.round(p * (grad @ v.mT - row))
    dq, dk, dv = ds @ k * scale, ds.mT @ q, run.round(p).mT @ grad
    if not run.has("dK lacks the scale"):
        dk = dk * scale
    if run.has("one atomic add to dQ lost"):
        dq[0, -1] -= ds[0, -1, :TILE] @ k[0, :TILE] * scale
    if run.has("dV skips the last tile of queries"):
        whole = length // TILE * TILE
        dv = run.round(p[:, :whole]).mT @ grad[:, :whole]
    dk, dv = (x.unflatten(0, (-1, group)) for x in (dk, dv))
    return dq, dk[:, -1] if run.has("dK overwritten within a group") else dk.sum(1), dv.sum(1)


def _split_heads(qkv):
    return qkv.unflatten(1, (3, BLOCK_HEADS, -1)).permute(1, 2, 0, 3).unbind()


def _block(norm, attend, activate):
    def block(x, first_gain, qkv, out, second_gain, gate, up, down):
        heads = attend(*_split_heads(norm(x, first_gain) @ qkv.T), causal=True)
        x = x + heads.transpose(0, 1).flatten(1) @ out.T
        h = norm(x, second_gain)
        return x + activate(h @ gate.T, h @ up.T) @ down.T

    return block


def block_inputs(source, length, width, hidden):
    gain, weight = partial(source.gain, width), source.weight
    attend = gain(), weight(3 * width, width), weight(width, width)
    feed = gain(), weight(hidden, width), weight(hidden, width), weight(width, hidden)
    return source.data(length, width), *attend, *feed


def block_kernel(run, x, first_gain, qkv, out, second_gain, gate, up, down):
    q, k, v = _split_heads(run.round(run.round(rms_norm(x, first_gain)) @ qkv.T))
    scale = (x if run.has("scale from the model's width") else q).shape[-1] ** -0.5
    mask = _future(len(x), len(x))
    if run.has("last query misses the first key"):
        mask[-1, 0] = True
    heads = online_attention(run, (q @ k.mT * scale).masked_fill(mask, -math.inf), v)[0]
    mixed = x + run.round(heads.transpose(0, 1).flatten(1)) @ out.T
    h = rms_norm(x if run.has("second norm reads the block's input") else mixed, second_gain)
    if run.has("second norm has an eps of 1e-2"):
        h = nn.rms_norm(mixed, second_gain.shape, second_gain, 1e-2)
    h = run.round(swiglu(run.round(h) @ gate.T, run.round(h) @ up.T))
    if run.has("last hidden unit dropped"):
        h[:, -1] = 0
    return mixed + h @ down.T


causal_attention = partial(attention, causal=True)
library_causal_attention = partial(library_attention, causal=True)
GROUPED = [(4, 2, 77, 77, 40)]
GRAPHS = [
    Graph(
        "attention",
        attention,
        attention_inputs,
        [(3, 3, 45, 203, 40), (1, 1, 5, 2051, 48)],
        flash,
        [fused(library_attention)],
    ),
    Graph(
        "causal_grouped_attention",
        causal_attention,
        attention_inputs,
        GROUPED,
        causal_flash,
        [fused(library_causal_attention)],
    ),
    Graph(
        "attention_backward",
        gradients(causal_attention),
        lambda source, *size: (
            source.plain(size[0], size[2], size[4]),
            *attention_inputs(source, *size),
        ),
        GROUPED,
        flash_backward,
        [fused(gradients(library_causal_attention), strict=False)],
    ),
    Graph(
        "transformer_block",
        _block(rms_norm, attention, swiglu),
        block_inputs,
        [(45, 72, 139)],
        block_kernel,
        [fused(_block(library_rms_norm, library_attention, library_swiglu), strict=False)],
    ),
]
