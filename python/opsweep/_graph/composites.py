"""Functions that PyTorch would expand before the tracer sees them, in ways that depend on the
device or that make a poor graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from opsweep._graph.dispatch import READS_VALUES
from opsweep._graph.recording import Recording
from opsweep._graph.symbolic import map_tensors
from opsweep._graph.tensors import GRAPH_DTYPES


@contextmanager
def one_operator(recording: Recording, dtype: Any) -> Iterator[None]:
    """The steps inside count as one operator of that dtype, and so do their gradients."""
    first = torch._C._autograd._get_sequence_nr()
    with recording.fused(GRAPH_DTYPES[dtype]):
        yield
    for number in range(first, torch._C._autograd._get_sequence_nr()):
        recording.fused_gradients[number] = GRAPH_DTYPES[dtype]


def attention(
    recording: Recording,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:
        recording.refuse("scaled_dot_product_attention", "is random unless dropout_p is 0")
    if torch.is_autocast_enabled(recording.device.type):
        dtype = torch.get_autocast_dtype(recording.device.type)
        query, key, value, attn_mask = (
            x.to(dtype) if x is not None and x.is_floating_point() and x.itemsize < 8 else x
            for x in (query, key, value, attn_mask)
        )
    if not query.dtype == key.dtype == value.dtype or min(query.ndim, key.ndim, value.ndim) < 2:
        raise RuntimeError("query, key and value need one dtype and at least two axes")
    if attn_mask is not None and attn_mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise RuntimeError(f"attn_mask must be bool, float or of the query's dtype, {query.dtype}")
    with one_operator(recording, query.dtype):
        if enable_gqa:
            heads = query.shape[-3]
            if heads % key.shape[-3] or heads % value.shape[-3]:
                raise RuntimeError("the heads of key and value must divide those of query")
            key, value = (x.repeat_interleave(heads // x.shape[-3], -3) for x in (key, value))
        scores = query @ key.mT * (1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale)
        if is_causal:
            rows, columns = (torch.arange(n, device=query.device) for n in scores.shape[-2:])
            scores = scores.masked_fill(rows[:, None] < columns, -math.inf)
        if attn_mask is None:
            weights = scores.softmax(-1)
        else:
            mask = attn_mask.expand(scores.shape)
            is_boolean = mask.dtype == torch.bool
            scores = torch.where(mask, scores, -math.inf) if is_boolean else scores + mask
            weights = torch.ops.aten._safe_softmax(scores, -1)
        return weights.to(value.dtype) @ value


def rms_norm(recording: Recording, input: Any, *args: Any, **kwargs: Any) -> Any:
    with one_operator(recording, input.dtype):
        return torch.nn.functional.rms_norm(input, *args, **kwargs)


def embedding_bag(
    recording: Recording, input: Any, weight: Any, offsets: Any = None, **options: Any
) -> Any:
    if options["max_norm"] is not None or options["scale_grad_by_freq"]:
        recording.refuse("embedding_bag", "is not covered with max_norm or scale_grad_by_freq")
    places = torch.arange(input.numel(), device=input.device)
    if input.ndim == 2:
        count, bags = input.shape[0], places // input.shape[1]
    else:
        count = len(offsets) - options["include_last_offset"]
        bags = torch.searchsorted(offsets, places, right=True) - 1
    if (padding := options["padding_idx"]) is not None:
        bags = bags.masked_fill(input.flatten() == padding % len(weight), count)
    with one_operator(recording, weight.dtype):
        rows = weight.index_select(0, input.flatten())
        if (scales := options["per_sample_weights"]) is not None:
            rows = rows * scales.reshape(-1, 1)
        # One more bag takes what belongs to none.
        sums, bags = weight.new_zeros(count + 1, weight.shape[1]), bags[:, None].expand_as(rows)
        mode = {"sum": "sum", "mean": "mean", "max": "amax"}[options["mode"]]
        return sums.scatter_reduce(0, bags, rows, mode, include_self=False)[:count]


def tensor_split(recording: Recording, input: Any, *args: Any, **kwargs: Any) -> Any:
    """It reads the memory of a tensor of indices directly."""
    args = map_tensors(lambda x: recording.values_of(x, "tensor_split", READS_VALUES), args)
    with torch._C._DisableTorchDispatch():
        args = map_tensors(torch.Tensor.tolist, args)
    return torch.tensor_split(input, *args, **kwargs)


def recurrent_layer(layer: Any, recording: Recording, *args: Any, **kwargs: Any) -> Any:
    """oneDNN's and cuDNN's layers are opaque."""
    enabled = torch._C._get_mkldnn_enabled(), torch._C._get_cudnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    torch._C._set_cudnn_enabled(False)
    first = torch._C._autograd._get_sequence_nr()
    try:
        with recording.recurrent():
            return layer(*args, **kwargs)
    finally:
        recording.recurrent_gradients.append(range(first, torch._C._autograd._get_sequence_nr()))
        torch._C._set_mkldnn_enabled(enabled[0])
        torch._C._set_cudnn_enabled(enabled[1])


def cumprod(recording: Recording, input: Any, *args: Any, **kwargs: Any) -> Any:
    if not input.requires_grad or input.ndim == 0 or "out" in kwargs:
        return torch.cumprod(input, *args, **kwargs)
    axis = args[0] if args else kwargs.get("dim", kwargs.get("axis"))
    return _Cumprod.apply(input.to(kwargs.get("dtype") or input.dtype), axis, recording)


class _Cumprod(torch.autograd.Function):  # type: ignore[misc]
    """Where it cannot look for zeros, PyTorch's gradient takes several steps for each element."""

    @staticmethod
    def forward(context: Any, x: Any, axis: int, recording: Recording) -> Any:
        y = x.cumprod(axis)
        context.save_for_backward(x, y)
        context.axis, context.recording = axis, recording
        return y

    @staticmethod
    def backward(context: Any, grad: Any) -> Any:
        (x, y), axis = context.saved_tensors, context.axis

        def later_terms(products: Any) -> Any:
            return (grad * products).flip(axis).cumsum(axis).flip(axis)

        with one_operator(context.recording, x.dtype):
            is_zero = x == 0
            is_first_zero = is_zero & (is_zero.cumsum(axis) == 1)
            at_zero = later_terms(x.masked_fill(is_first_zero, 1).cumprod(axis))
            elsewhere = later_terms(y) / x.masked_fill(is_zero, 1)
            return torch.where(is_first_zero, at_zero, elsewhere), None, None


COMPOSITES: dict[Any, Any] = {
    torch.nn.functional.scaled_dot_product_attention: attention,
    torch.nn.functional.rms_norm: rms_norm,
    torch.rms_norm: rms_norm,
    torch.nn.functional.embedding_bag: embedding_bag,
    torch.tensor_split: tensor_split,
    torch.Tensor.tensor_split: tensor_split,
    **{
        layer: partial(recurrent_layer, layer)
        for layer in (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
    },
    torch.cumprod: cumprod,
    torch.Tensor.cumprod: cumprod,
}
