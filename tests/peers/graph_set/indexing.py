"""Scans, gathers, scatters and top-k."""

import math

import torch
from torch.nn import functional as nn

from .graph import Graph, fused, gradients, pad_to

PADDING_ROW, TOP = 2, 4


def cumsum(x):
    return x.cumsum(-1)


def cumsum_kernel(run, x):
    carry, parts = 0, []
    for index, part in enumerate(x.split(128, -1)):
        parts.append(carry + part.cumsum(-1))
        carry = parts[-1][:, -1:]
        if index == 5 and run.has("one carry taken an element early"):
            carry = parts[-1][:, -2:-1]
        if run.has_in_halves("carry read back from the 16-bit output"):
            carry = run.round(carry)
    y = torch.cat(parts, -1)
    return y - x if run.has("exclusive for inclusive") else y


def embedding(table, ids):
    return nn.embedding(ids, table, PADDING_ROW) * math.sqrt(table.shape[1])


def embedding_inputs(source, rows, width, count):
    # Squaring makes low rows frequent, as common tokens are.
    ids = source.indices(rows, count) ** 2 // rows
    ids[:2] = torch.tensor([rows - 1, PADDING_ROW])
    return source.data(rows, width), ids


def embedding_kernel(run, table, ids):
    if run.has("index clamped one too low"):
        ids = ids.clamp(max=len(table) - 2)
    if run.has("index held in 8 bits"):
        ids = ids % 256
    width = table.shape[1]
    return table[ids] * math.sqrt(width + 1 if run.has("scale from the padded width") else width)


def lookup(table, ids):
    return nn.embedding(ids, table, PADDING_ROW)


def embedding_backward_kernel(run, grad, table, ids):
    if run.has("one of two adjacent duplicates lost"):
        grad = grad * nn.pad(ids[1:] != ids[:-1], (0, 1), value=True)[:, None]
    dtable = torch.zeros_like(table).index_add(0, ids, grad)
    if run.has("duplicates overwrite"):
        dtable[ids] = grad
    if run.has_in_halves("16-bit atomics"):
        dtable.zero_()
        for row, values in zip(ids.tolist(), grad, strict=True):
            dtable[row] = run.round(dtable[row] + values)
    if not run.has("padding row gets a gradient"):
        dtable[PADDING_ROW] = 0
    return dtable


def routing(logits):
    """The weights and numbers of each token's experts. Tied experts may come in any order."""
    weights, experts = torch.softmax(logits, -1).topk(TOP)
    return weights / weights.sum(-1, keepdim=True), experts


def softmax_of_top(logits):
    top, experts = logits.topk(TOP)
    return torch.softmax(top, -1), experts


def routing_kernel(run, logits):
    candidates = pad_to(logits, 32, 0.0 if run.has("masked loads filled with 0") else -math.inf)
    if run.has("last expert never chosen"):
        candidates = logits[:, :-1]
    top, experts = (x[:, : TOP + 1] for x in candidates.sort(stable=True, descending=True))
    kept = [*range(TOP - 1), TOP if run.has("last pick skips a rank") else TOP - 1]
    top, experts = top[:, kept], experts[:, kept]
    if run.has("tied experts get the same number"):
        experts = (logits[:, None] == top[..., None]).int().argmax(-1)
    if run.has("numbers local to a tile"):
        experts = experts % 32
    if run.has("weights not renormalized"):
        return (top - logits.logsumexp(-1, keepdim=True)).exp(), experts
    return torch.softmax(top, -1), experts


def rows(source, *shape):
    return (source.data(*shape),)


GRAPHS = [
    Graph("cumsum", cumsum, rows, [(19, 1003), (3, 8192)], cumsum_kernel),
    Graph("embedding", embedding, embedding_inputs, [(301, 71, 203)], embedding_kernel),
    Graph(
        "embedding_backward",
        gradients(lookup),
        lambda source, *size: (source.plain(size[2], size[1]), *embedding_inputs(source, *size)),
        [(101, 37, 1003)],
        embedding_backward_kernel,
    ),
    Graph("top_k_routing", routing, rows, [(203, 60)], routing_kernel, [fused(softmax_of_top)]),
]
