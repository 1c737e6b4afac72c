"""The shapes, strides and dtypes of an operator's results, from PyTorch's meta kernels. These also
raise what the real operator would for arguments that it refuses."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import torch

from opsweep._graph.memory import Geometry
from opsweep._graph.symbolic import Symbolic, map_tensors, tensors_in
from opsweep._graph.values import Shape

_MOST_REMEMBERED = 20_000


class Spec(NamedTuple):
    geometry: Geometry
    dtype: Any


class Inferred(NamedTuple):
    specs: list[Spec | None]
    container: type | None
    """tuple or list, unless the result is one tensor."""

    def pack(self, tensors: list[Any]) -> Any:
        return self.container(tensors) if self.container else tensors[0]


# Many meta kernels are written in Python, and take longer than all the rest of tracing.
_remembered: dict[object, Inferred] = {}


def infer(op: Any, args: Any, kwargs: dict[str, Any]) -> Inferred:
    shape = _row_major_broadcast((args, kwargs)) if _is_pointwise(op) else None
    key = (op, torch.get_default_dtype(), _key((args, kwargs), has_shapes=shape is None))
    if (inferred := _remembered.get(key)) is None:
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.clear()
        inferred = _remembered[key] = _run(op, args, kwargs)
    if shape is None:
        return inferred
    geometry = Geometry.packed(shape)
    return inferred._replace(specs=[spec and Spec(geometry, spec.dtype) for spec in inferred.specs])


def as_meta(tensor: Symbolic) -> Any:
    whole = torch.empty(tensor.contents.size, dtype=tensor.dtype, device="meta")
    return whole.as_strided(*tensor.geometry)


@cache
def _is_pointwise(op: Any) -> bool:
    return torch.Tag.pointwise in op.tags and op._opname not in ("clone", "masked_fill")


def _run(op: Any, args: Any, kwargs: dict[str, Any]) -> Inferred:
    args, kwargs = map_tensors(as_meta, (args, kwargs))
    if any(each.name == "device" and each.kwarg_only for each in op._schema.arguments):
        kwargs["device"] = torch.device("meta")
        kwargs.pop("pin_memory", None)
    result = op(*args, **kwargs)
    if isinstance(result, torch.Tensor):
        return Inferred([_spec(result)], None)
    specs = [None if each is None else _spec(each) for each in result]
    return Inferred(specs, list if isinstance(result, list) else tuple)


def _spec(meta: Any) -> Spec:
    return Spec(Geometry(tuple(meta.shape), meta.stride(), meta.storage_offset()), meta.dtype)


def _key(nest: Any, has_shapes: bool) -> object:
    if isinstance(nest, Symbolic):
        if has_shapes:
            return nest.dtype, nest.geometry, nest.contents.size
        return nest.dtype, not nest.geometry.shape  # Tensors without axes promote differently.
    if isinstance(nest, tuple | list):
        return tuple([_key(each, has_shapes) for each in nest])
    if isinstance(nest, dict):
        return tuple([(name, _key(each, has_shapes)) for name, each in nest.items()])
    return type(nest), nest


def _row_major_broadcast(nest: Any) -> Shape | None:
    """The shape of an elementwise result, if the operands fit and would make it row-major."""
    reverse: list[int] = []
    for tensor in tensors_in(nest):
        axes = tensor.geometry.moving_axes()
        if axes != sorted(axes):
            return None
        for position, extent in enumerate(reversed(tensor.geometry.shape)):
            if position == len(reverse):
                reverse.append(extent)
            elif reverse[position] == 1:
                reverse[position] = extent
            elif extent not in (1, reverse[position]):
                return None
    return tuple(reversed(reverse))
