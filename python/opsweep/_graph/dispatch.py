"""Takes each ATen operator below autograd, and lowers or decomposes it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from opsweep._core import InvalidError
from opsweep._graph.errors import NoLoweringError, UntraceableError
from opsweep._graph.inference import Inferred, Spec, as_meta, infer
from opsweep._graph.lowering import LOWERINGS, Call, Lowering
from opsweep._graph.memory import Geometry
from opsweep._graph.recording import Recording
from opsweep._graph.symbolic import Symbolic, map_tensors, tensors_in
from opsweep._graph.tensors import GRAPH_DTYPES, dtype_name
from opsweep._graph.values import Value

aten = torch.ops.aten
Keywords = dict[str, Any]
Handler = Callable[["Dispatcher", Any, Any, Keywords], Any]

READS_VALUES = "reads a tensor's values, and a graph can neither branch on data nor take it out"
_SHAPE_FROM_VALUES = "gives a shape that depends on data; torch.where can often replace it"
_UNKNOWN = "is not an operator that opsweep knows; write it in simpler ones"

# Views that their schemas do not declare.
_HIDDEN_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_CHECKS = ("_assert_async", "_assert_scalar", "_assert_tensor_metadata", "record_stream")
_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
# Decompositions may go round in a circle.
_MOST_DEPTH = 24


class Dispatcher(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True  # In order to refuse them by name.

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording
        self._depth = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """True would import torch._dynamo, which takes a second."""
        return False

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording = self.recording
        with torch._C.DisableTorchFunction():
            if not isinstance(op, torch._ops.OpOverload):
                recording.refuse(op.name(), _UNKNOWN)
            if op is aten.lift_fresh.default and _is_number(args[0]):
                return self._number(args[0])
            args, kwargs = map_tensors(recording.adopt, (args, kwargs or {}))
            if node := torch._C._current_autograd_node():
                number = node._sequence_nr()
                if dtype := recording.fused_gradients.get(number):
                    with recording.fused(dtype):
                        return self._handle(op, args, kwargs)
                if any(number in layer for layer in recording.recurrent_gradients):
                    with recording.recurrent():
                        return self._handle(op, args, kwargs)
            return self._handle(op, args, kwargs)

    def _handle(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        return _handler(op)(self, op, args, kwargs)

    def _number(self, literal: Any) -> Symbolic:
        value = self.recording.emitter.constant(literal.item(), GRAPH_DTYPES[literal.dtype])
        return self.recording.tensor(value, Geometry((), ()), literal.dtype, 0)

    def _infer(self, op: Any, args: Any, kwargs: Keywords) -> Inferred:
        try:
            inferred = infer(op, args, kwargs)
        except NotImplementedError:
            self.recording.refuse(_name(op), "has no meta kernel for these arguments")
        for spec in inferred.specs:
            if spec and spec.dtype not in GRAPH_DTYPES:
                reason = f"gives {dtype_name(spec.dtype)}, which a graph cannot hold"
                self.recording.refuse(_name(op), reason)
        return inferred

    def _guarded(self, op: Any, work: Callable[[], Any]) -> Any:
        """The meta kernel took the arguments, so a failure now is not the reference's refusal.
        The builder's InvalidError is: it checks shapes that some meta kernels do not."""
        try:
            return work()
        except (UntraceableError, InvalidError):
            raise
        except NoLoweringError as error:
            self.recording.refuse(_name(op), str(error))
        except Exception as error:
            self.recording.refuse(_name(op), f"could not be lowered ({error!r})")

    def view(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        base, inferred = args[0], self._infer(op, args, kwargs)
        views = []
        for geometry, dtype in filter(None, inferred.specs):
            if dtype != base.dtype:
                self.recording.refuse(_name(op), "reinterprets bits as another dtype")
            views.append(Symbolic.make(self.recording, base.contents, geometry, dtype))
        return inferred.pack(views)

    def alias(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        return Symbolic.make(self.recording, args[0].contents, args[0].geometry, args[0].dtype)

    def view_in_place(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        if op._opname == "resize_" and args[0].geometry.size == 0:
            args[0].become(self._handle(aten.new_empty.default, args[:2], {}))
        elif op._opname in ("resize_", "resize_as_", "set_"):
            self.recording.refuse(_name(op), "replaces a tensor's storage")
        else:
            args[0].become(self.view(op, args, kwargs))
        return args[0]

    def in_place(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        result = self._call(_functional(op), args, kwargs)
        for target, value in zip(tensors_in(args[0]), tensors_in(result), strict=True):
            self._store(target, value)
        return args[0] if op._schema.returns else None

    def into_out(self, op: Any, args: Any, kwargs: Keywords) -> Any:
        targets = [kwargs.pop(each.name) for each in op._schema.arguments if each.is_out]
        result = self._call(op.overloadpacket, args, kwargs)
        for target, value in zip(tensors_in(targets), tensors_in(result), strict=True):
            if target.geometry.shape != value.geometry.shape:
                target.become(self._handle(aten.new_empty.default, (target, value.shape), {}))
            self._store(target, value)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _store(self, target: Symbolic, result: Symbolic) -> None:
        if target.shape != result.shape or not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(
                f"a result of {result.dtype} and shape {list(result.shape)} cannot be stored in "
                f"a tensor of {target.dtype} and shape {list(target.shape)}"
            )
        if result.dtype != target.dtype:
            result = self._handle(aten._to_copy.default, (result,), {"dtype": target.dtype})
        target.contents.write(target.geometry, result.read())
        target.contents.sources |= result.contents.sources

    def _call(self, function: Any, args: Any, kwargs: Keywords) -> Any:
        with self:
            return function(*args, **kwargs)

    def lower(self, op: Any, args: Any, kwargs: Keywords, *, lowering: Lowering) -> Any:
        recording = self.recording
        if lowering.takes_masks:
            args = self._without_masks(op, args)
        inferred = self._infer(op, args, kwargs)
        dtype = recording.operator_dtype or _float_dtype(inferred, (args, kwargs))
        recording.emitter.float_dtype = dtype
        call = Call(recording, inferred.specs, args)

        def work() -> list[Value | None]:
            if not any(spec and spec.geometry.size for spec in inferred.specs):
                return [None] * len(inferred.specs)
            keywords = {key: each for key, each in kwargs.items() if key not in _PLACEMENT}
            operands, keywords = map_tensors(Symbolic.read, (args, keywords))
            values = lowering.function(call, *operands, **keywords)
            return [values] if isinstance(values, Value) else list(values)

        if lowering.is_one_step:
            values = self._guarded(op, work)
        else:
            with recording.fused(dtype):
                values = self._guarded(op, work)
        sources = _sources((args[lowering.unread :], kwargs))
        pairs = zip(inferred.specs, values, strict=True)
        return inferred.pack([spec and self._result(spec, value, sources) for spec, value in pairs])

    def _result(self, spec: Spec, value: Value | None, sources: int) -> Symbolic:
        geometry, dtype = spec.geometry._replace(offset=0), GRAPH_DTYPES[spec.dtype]
        if value is None or geometry.size == 0:
            value = self.recording.emitter.full(geometry.shape, 0, dtype)
        if not (self.recording.operator_dtype and value.is_float and spec.dtype.is_floating_point):
            value = value.cast(dtype)
        is_whole = value.size == geometry.size
        value = value.reshape(geometry.shape) if is_whole else value.broadcast(geometry.shape)
        return self.recording.tensor(value, geometry, spec.dtype, sources)

    def decompose(self, op: Any, args: Any, kwargs: Keywords, *, steps: Any) -> Any:
        recording = self.recording
        if self._depth > _MOST_DEPTH:
            recording.refuse(_name(op), _UNKNOWN)
        inferred = None if recording.operator_dtype else self._infer(op, args, kwargs)
        self._depth += 1
        try:
            with recording.fused(_float_dtype(inferred, (args, kwargs))):
                result = self._guarded(op, partial(self._call, steps, args, kwargs))
        finally:
            self._depth -= 1
        if inferred is None:
            return result
        results: list[Symbolic | None] = []
        for spec, each in zip(
            inferred.specs, result if inferred.container else [result], strict=True
        ):
            if each is None:
                results.append(None)
                continue
            # What an operator saves for its gradient may differ between devices.
            if spec is None or spec.geometry.shape != each.geometry.shape:
                spec = Spec(Geometry.packed(each.geometry.shape), each.dtype)
            results.append(self._result(spec, each.read(), each.contents.sources))
        return inferred.pack(results)

    def _without_masks(self, op: Any, args: Any) -> Any:
        """Replaces boolean indices with integer ones, unless they only choose where to fill."""
        x, indices, *rest = args
        given = [index for index in indices if index is not None]
        if rest and len(given) == 1 and rest[0].geometry.size == 1:
            return args
        integers = []
        for index in indices:
            if index is None or index.dtype not in (torch.bool, torch.uint8):
                integers.append(index)
                continue
            mask = self.recording.values_of(index, _name(op), _SHAPE_FROM_VALUES)
            if mask.shape != x.shape[len(integers) :][: mask.ndim] or mask.ndim == 0:
                raise IndexError(f"a mask of {list(mask.shape)} does not fit {list(x.shape)}")
            integers += map(self.recording.adopt, mask.nonzero().unbind(1))
        return (x, integers, *rest)

    def on_values(self, op: Any, args: Any, kwargs: Keywords, *, reason: str) -> Any:
        """Runs the operator itself, which needs the values of all operands."""
        values_of = partial(self.recording.values_of, name=_name(op), reason=reason)
        args, kwargs = map_tensors(values_of, (args, kwargs))
        return map_tensors(self.recording.adopt, op(*args, **kwargs))

    def refuse(self, op: Any, args: Any, kwargs: Keywords, *, reason: str) -> Any:
        self.recording.refuse(_name(op), reason)


@cache
def _handler(op: Any) -> Handler:
    name, tags = op._opname, op.tags
    is_aten = op.namespace == "aten"
    if op in (aten.detach.default, aten.alias.default, aten.lift_fresh.default):
        return Dispatcher.alias
    if name in _CHECKS:
        return lambda *_: None
    if name in ("is_same_size", "_has_same_storage_numel"):
        return lambda _, op, args, kwargs: op(*map_tensors(as_meta, args))
    if op.namespace == "profiler":
        return lambda _, op, args, kwargs: op(*args, **kwargs)
    if op.namespace == "prims" and hasattr(op, "impl_aten"):
        return lambda self, op, args, kwargs: self._call(op.impl_aten, args, kwargs)
    is_out = any(each.is_out for each in op._schema.arguments)
    lowering = LOWERINGS.get(f"{name}.{op._overloadname}") or LOWERINGS.get(name)
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel("CompositeImplicitAutograd"):
        steps = partial(op._op_dk, torch._C.DispatchKey.CompositeImplicitAutograd)
        # With a kernel of its own, as silu_backward has, it is one operator. Autograd expands
        # the others, except inside a decomposition or in inference mode.
        if not has_kernel("CPU"):
            return lambda self, op, args, kwargs: self._call(steps, args, kwargs)
        return partial(Dispatcher.decompose, steps=steps)
    if lowering and is_aten and not is_out:
        return partial(Dispatcher.lower, lowering=lowering)
    if torch.Tag.nondeterministic_seeded in tags:
        return partial(Dispatcher.refuse, reason=_why_random(name))
    if torch.Tag.data_dependent_output in tags:
        return partial(Dispatcher.on_values, reason=READS_VALUES)
    if is_aten and is_out:
        return Dispatcher.into_out
    if torch.Tag.dynamic_output_shape in tags:
        return partial(Dispatcher.on_values, reason=_SHAPE_FROM_VALUES)
    if torch.Tag.inplace_view in tags:
        return Dispatcher.view_in_place
    if is_aten and (op.is_view or name in _HIDDEN_VIEWS):
        return Dispatcher.view
    if is_aten and _functional(op):
        return Dispatcher.in_place
    if steps := decomposition_table.get(op):
        return partial(Dispatcher.decompose, steps=steps)
    if is_aten and name.startswith("_foreach_") and hasattr(aten, name.removeprefix("_foreach_")):
        return _for_each
    return partial(Dispatcher.refuse, reason=_UNKNOWN)


def _why_random(name: str) -> str:
    if "attention" in name:
        return "belongs to one backend; call scaled_dot_product_attention"
    is_dropout = "bernoulli" in name or "dropout" in name
    return "is random" + ("; call eval() on a module, or pass the mask in" if is_dropout else "")


def _for_each(dispatcher: Dispatcher, op: Any, args: Any, kwargs: Keywords) -> list[Any]:
    function = getattr(torch, op._opname.removeprefix("_foreach_"))
    if op._opname in ("_foreach_addcmul", "_foreach_addcdiv"):
        single = function

        def function(x: Any, a: Any, b: Any, value: Any = 1) -> Any:
            return single(x, a, b, value=value)

    count = len(args[0] if isinstance(args[0], list) else args[1])
    columns = [each if isinstance(each, list) else [each] * count for each in args]
    return [dispatcher._call(function, row, kwargs) for row in zip(*columns, strict=True)]


def _functional(op: Any) -> Any:
    """The operator that gives what this one stores in its first argument, if there is one."""
    name = op._opname
    if name.startswith("__i"):
        return getattr(aten, f"__{name[3:]}", None)
    is_in_place = name.endswith("_") and not name.endswith("__")
    return getattr(aten, name[:-1], None) if is_in_place else None


def _name(op: Any) -> str:
    return f"{op.namespace}.{op._opname}"


def _is_number(tensor: Any) -> bool:
    return not isinstance(tensor, Symbolic) and tensor.ndim == 0 and tensor.dtype in GRAPH_DTYPES


def _sources(nest: Any) -> int:
    sources = 0
    for tensor in tensors_in(nest):
        sources |= tensor.contents.sources
    return sources


def _float_dtype(inferred: Inferred | None, operands: Any) -> str:
    """That of the first floating result, or else operand."""
    for each in (*(inferred.specs if inferred else ()), *tensors_in(operands)):
        if each is not None and each.dtype.is_floating_point:
            return GRAPH_DTYPES[each.dtype]
    return "f32"
