"""Reads a definition of FlashInfer-Bench or SOL-ExecBench, whose format extends the former's."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from opsweep import _core
from opsweep._backends.adapter import describe_exception
from opsweep._core import Error, InvalidError
from opsweep._graph.tensors import GRAPH_DTYPES
from opsweep._problems.expressions import Expression
from opsweep._problems.files import Json
from opsweep._problems.outlining import IgnoringDevices


class TensorSpec(NamedTuple):
    axes: list[str] | None
    """None for a Python scalar."""
    dtype: Any
    description: str

    def shape(self, values: Mapping[str, Any]) -> tuple[int, ...]:
        return tuple(int(axis) if axis.isdigit() else values[axis] for axis in self.axes or ())


class Schema:
    def __init__(self, file: Path) -> None:
        if file.suffix == ".jsonl":
            raise Error(f"{file} holds workloads; name the definition, and they are found from it")
        source = Json.read(file)
        if "sources" in source and "axes" not in source:
            source.refuse("is a solution, and the definition comes first")
        self.name = source["name"].as_a(str)
        self.description = source.get("description", "").as_a(str)
        self.constants: dict[str, int] = {}
        self.variables: list[str] = []
        self._computed: dict[str, Expression] = {}
        self._read_axes(source["axes"])
        self.inputs = {k: self._tensor(v) for k, v in source["inputs"].members().items()}
        self.outputs = {k: self._tensor(v) for k, v in source["outputs"].members().items()}
        if not any(each.axes is not None for each in self.inputs.values()):
            source["inputs"].refuse("has no tensor")
        self.constraints = [Expression(each) for each in source.get("constraints", []).elements()]

        found = _run_reference(source["reference"])
        self.run = _function(found, "run", source["reference"])
        self.make_inputs = None
        if source.get("custom_inputs_entrypoint", "").as_a(str):
            entry = source["custom_inputs_entrypoint"]
            self.make_inputs = _function(found, entry.value, source["reference"])

    def _read_axes(self, axes: Json) -> None:
        for name, axis in axes.members().items():
            kind = axis["type"].as_a(str)
            if kind == "const":
                self.constants[name] = axis["value"].as_extent()
            elif kind == "var":
                self.variables.append(name)
            elif kind == "expr":
                self._computed[name] = Expression(axis["expression"])
            else:
                axis["type"].refuse(f"must be const, var or expr, not {kind}")
        # Each comes after those that it uses.
        pending, self._computed = self._computed, {}
        while pending:
            known = {*self.constants, *self.variables, *self._computed}
            ready = next((name for name, each in pending.items() if each.names <= known), None)
            if ready is None:
                first = next(iter(pending.values()))
                first.source.refuse(f"uses {min(first.names - known)}, which has no value")
            self._computed[ready] = pending.pop(ready)

    def _tensor(self, source: Json) -> TensorSpec:
        name = source["dtype"].as_a(str)
        dtype = getattr(torch, name, None)
        if not isinstance(dtype, torch.dtype) or dtype not in GRAPH_DTYPES:
            source["dtype"].refuse(f"is {name}, which opsweep cannot judge")
        axes = None if source["shape"].value is None else source["shape"].strings()
        known = [*self.constants, *self.variables, *self._computed]
        for axis in axes or ():
            if axis not in known and not axis.isdigit():
                source["shape"].refuse(f"has an {_core.unknown_name('axis', axis, known)}")
        return TensorSpec(axes, dtype, source.get("description", "").as_a(str))

    def is_sized(self, spec: TensorSpec) -> bool:
        """Whether its shape depends on a var axis."""
        varying = set(self.variables)
        for name, expression in self._computed.items():
            varying |= {name} if expression.names & varying else set()
        return not varying.isdisjoint(spec.axes or ())

    def complete(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the constant and computed axes."""
        whole = {**values, **self.constants}
        for name, expression in self._computed.items():
            extent = expression.evaluate(whole)
            if extent != int(extent) or extent < 0:
                raise InvalidError(f"the axis {name} = {expression.text} would be {extent}")
            whole[name] = int(extent)
        return whole


def _run_reference(source: Json) -> dict[str, Any]:
    # So that messages and tracebacks can show its lines.
    text, place = source.as_a(str), f"{source.file}:reference"
    linecache.cache[place] = (len(text), None, text.splitlines(keepends=True), place)
    found: dict[str, Any] = {"__name__": "_opsweep_reference"}
    try:
        with IgnoringDevices():
            exec(compile(text, place, "exec", dont_inherit=True), found)
    except (Exception, SystemExit) as error:
        source.refuse(f"cannot be imported: {describe_exception(error)}")
    return found


def _function(found: Mapping[str, Any], name: str, source: Json) -> Callable[..., Any]:
    if not callable(found.get(name)):
        source.refuse(f"defines no function {name}")
    return found[name]  # type: ignore[no-any-return]
