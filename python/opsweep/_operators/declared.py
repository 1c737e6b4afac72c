"""The operator of a function that is marked with @opsweep.operator."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from opsweep import _core
from opsweep._arrays import torch_dtype
from opsweep._core import Error
from opsweep._graph.errors import RefusedError
from opsweep._graph.reference import Reference
from opsweep._operators import dimensions
from opsweep._operators.catalog import Definition
from opsweep._operators.operands import as_attributes, spell
from opsweep._operators.traced import USUAL_DTYPES, Backward, Forward


def define(
    function: Callable[..., Any], axes: Mapping[str, Any], sizes: object, dtypes: Sequence[str]
) -> list[Definition]:
    parameters = inspect.signature(function).parameters
    for name in axes.keys() - parameters.keys():
        raise Error(_core.unknown_name("parameter", name, list(parameters)))
    names = list(parameters)[: len(axes)]
    for name, each in parameters.items():
        if name in axes and (name not in names or each.kind is each.KEYWORD_ONLY):
            raise Error(f"the tensor {name} must come before the other parameters")
        if name not in axes and each.default is each.empty:
            raise Error(f'{name} needs its axes, as in {name}="M,N", or else a default')

    texts, own_dtypes = zip(*(_split(axes[name]) for name in names), strict=True)
    dims = dimensions.by_name(names, texts, [None] * len(names))
    dtypes = list(dtypes or USUAL_DTYPES)
    # An f32 tensor must differ from those that follow the case, so the first trace is not in f32.
    usual = next((each for each in (*dtypes, *USUAL_DTYPES) if each not in own_dtypes), "f64")
    tensors = [
        torch.empty(dims.shape(index), dtype=torch_dtype(own or usual), device="meta")
        for index, own in enumerate(own_dtypes)
    ]
    defaults = {name: each.default for name, each in parameters.items() if name not in axes}
    attributes = as_attributes(defaults)
    reference = Reference(function, tensors)
    followers = [tensor for tensor, own in zip(tensors, own_dtypes, strict=True) if not own]
    try:
        forward = Forward(reference.name, [reference], dims, attributes, dtypes, followers)
    except RefusedError as error:
        usual_sizes = ", ".join(f"{name}={extent}" for name, extent in dims.extents.items())
        raise Error(f'with {usual_sizes}, {error}. Other sizes are given as in "M=8,N"') from None
    forward.swept_dtypes[:] = dtypes if followers else forward.swept_dtypes[:1]
    forward.swept_sizes.update(dimensions.swept_sizes(dims, sizes))
    forward.swept_attributes += [
        (name, spell(not value if isinstance(value, bool) else value / 2 or 0.5))
        for name, value in attributes.items()
        if isinstance(value, bool | float)
    ]
    wanted = [index for index, tensor in enumerate(tensors) if tensor.is_floating_point()]
    has_gradient = wanted and forward.floating_results
    return [forward, Backward(forward, wanted)] if has_gradient else [forward]


def _split(text: Any) -> tuple[Any, str]:
    """ "M,N:i64" gives the axes and the dtype."""
    if not isinstance(text, str) or ":" not in text:
        return text, ""
    axes, _, dtype = text.partition(":")
    return axes, _core.dtype_name(dtype.strip())
