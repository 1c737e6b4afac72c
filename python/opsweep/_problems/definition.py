"""A definition as a problem. Its var axes and scalar inputs are the attributes."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from opsweep._core import Error, InvalidError
from opsweep._graph.reference import Reference
from opsweep._operators.operands import spell, working_dtype
from opsweep._problems import random_inputs, reduction, sizes
from opsweep._problems.outlining import Outlining, making
from opsweep._problems.problem import Attributes, Problem, Sample
from opsweep._problems.schema import Schema, TensorSpec
from opsweep._problems.sizes import Size
from opsweep._problems.workloads import Workload, expected_places, read_workloads

# Not a case's key: it tells a worker which workloads --max-elements has left.
_LIMIT = "--max-elements"
# For axes that nothing sets. They differ, so that a mix-up shows, and leave tails in a block.
_USUAL_EXTENTS = (24, 40, 12, 20, 6, 10)


class DefinitionProblem(Problem):
    def __init__(self, file: Path, overrides: Sequence[str]) -> None:
        super().__init__()
        self.file, self.schema = file, Schema(file)
        schema = self.schema
        self.name = sizes.operator_name(schema.name)
        self.summary = schema.description.partition("\n")[0]
        self.output_names = list(sizes.keys_of(schema.outputs).values())
        self.returned_dtypes: dict[str, Any] = {}
        """Those of the reference's own results, before the cast to the declared ones."""
        self._workloads = read_workloads(file, schema.name)
        for workload in self._workloads:
            for axis in set(schema.variables) - workload.values.keys():
                workload.source["axes"].refuse(f"lacks {axis}")

        custom = {name for each in self._workloads for name in each.custom}
        is_custom = schema.make_inputs and not self._workloads
        scalars = [name for name, each in schema.inputs.items() if each.axes is None]
        self._scalars = [name for name in scalars if name not in custom and not is_custom]
        self._keys = sizes.keys_of([*schema.variables, *self._scalars])
        texts = sizes.first_values(overrides)
        self._given = self._read_overrides(overrides, texts)
        self._limit = int(texts.get(_LIMIT, 0))
        self._examples = self._choose_examples()
        self.defaults = self._examples[0]

    def _read_overrides(self, overrides: Sequence[str], texts: dict[str, str]) -> dict[str, Any]:
        for name, value in self.schema.constants.items():
            if name.lower() in texts.keys() - self._keys.values():
                raise Error(f"--set: {self.file} fixes {name} at {value}, so solutions rely on it")
        axes = {self._keys[name]: 0 for name in self.schema.variables}
        given: dict[str, Any] = dict(sizes.given_sizes(overrides, axes))
        for name in self._scalars:
            if (text := texts.get(self._keys[name])) is not None:
                given[self._keys[name]] = _parse_scalar(name, text, self.schema.inputs[name].dtype)
        return given

    def _attributes_of(self, workload: Workload | None) -> dict[str, Any]:
        values = dict(workload.values if workload else {})
        for index, name in enumerate(self.schema.variables):
            values.setdefault(name, _USUAL_EXTENTS[index % len(_USUAL_EXTENTS)])
        for name in self._scalars:
            if name in values:
                values[name] = _type_of(self.schema.inputs[name].dtype)(values[name])
            elif self._keys[name] not in self._given:
                raise Error(
                    f"{self.file}: no workload gives the scalar {name}; "
                    f"add --set {self._keys[name]}=VALUE, or {expected_places(self.file)}"
                )
        return {key: values[name] for name, key in self._keys.items() if name in values}

    def _choose_examples(self) -> list[dict[str, Any]]:
        """The smallest comes first, and has its values varied."""
        workloads = self._workloads
        complete = [x for x in workloads if all(each.find() for each in x.stored.values())]
        self._incomplete = [each for each in workloads if each not in complete] if complete else []
        declared = [self._attributes_of(each) for each in complete or workloads]
        declared = declared or [self._attributes_of(None)]
        agreeing = [each for each in declared if each | self._given == each]
        examples = [each | self._given for each in agreeing or declared]
        examples = list({tuple(sorted(each.items())): each for each in examples}.values())
        examples.sort(key=self._largest_input)
        return [x for x in examples if self._fits(x)] or examples[:1]

    def _fits(self, attributes: Attributes) -> bool:
        return not self._limit or self._largest_input(attributes) <= self._limit

    def _values_of(self, attributes: Attributes) -> dict[str, Any]:
        """Every axis and scalar, by its name in the definition."""
        values = {name: attributes[key] for name, key in self._keys.items()}
        for name in self.schema.variables:
            if values[name] < 0:
                raise InvalidError(f"{name} must not be negative")
        return self.schema.complete(values)

    def _largest_input(self, attributes: Attributes) -> float:
        """Among those that the sizes change, so not a weight."""
        try:
            values = self._values_of(attributes)
        except (InvalidError, ArithmeticError):
            return math.inf
        specs = filter(self.schema.is_sized, self.schema.inputs.values())
        return max((math.prod(each.shape(values)) for each in specs), default=0)

    def declarations(self) -> list[dict[str, Any]]:
        kinds = {bool: "flag", int: "integer", float: "real"}
        return [
            {
                "name": key,
                "type": kinds[type(self.defaults[key])] if name in self._scalars else "size",
                "default": spell(self.defaults[key]),
            }
            for name, key in self._keys.items()
        ]

    def more_examples(self) -> list[list[tuple[str, str]]]:
        return [[(key, spell(value)) for key, value in x.items()] for x in self._examples[1:]]

    def fit(self, max_elements: int) -> dict[str, Size]:
        self._limit, count = max_elements, len(self._examples)
        self._examples = self._choose_examples()
        if self._incomplete:
            missing = next(x for x in self._incomplete[0].stored.values() if not x.find())
            self._say_left_out(len(self._incomplete), f"for lack of files such as {missing.path}")
        if not max_elements:
            return {}
        if len(self._examples) < count:
            self._say_left_out(count - len(self._examples), "being larger than --max-elements")
        free: dict[str, Size] = {}
        if not self._fits(self.defaults):
            axes = [self._keys[name] for name in self.schema.variables]
            free = {key: self.defaults[key] for key in axes if key not in self._given}
        return {_LIMIT: max_elements, **reduction.reduced(self, self.defaults, free, max_elements)}

    def _say_left_out(self, count: int, reason: str) -> None:
        total = len(self._workloads)
        print(f"opsweep: {count} of {total} workloads are left out, {reason}", file=sys.stderr)

    def _workload_at(self, values: Mapping[str, Any]) -> Workload | None:
        """The one to take tensors from. Those of a file belong to its sizes alone."""

        def agrees(workload: Workload, names: Sequence[str]) -> bool:
            return all(workload.values.get(name) == values[name] for name in names)

        usable = [each for each in self._workloads if each not in self._incomplete]
        matching = [each for each in usable if agrees(each, self.schema.variables)]
        matching.sort(key=lambda each: not agrees(each, self._scalars))
        others = [each for each in usable if not each.stored]
        if usable and not matching and not others:
            raise InvalidError(
                f"no workload with its files has these sizes, and {', '.join(usable[0].stored)} "
                "must come from one"
            )
        return next(iter(matching or others), None)

    def _make(self, attributes: Attributes, outlining: Outlining | None) -> Sample:
        schema, values = self.schema, self._values_of(attributes)
        self._check_constraints(values)
        workload = self._workload_at(values)
        inputs = {name: values[name] for name in self._scalars}
        for name, stored in workload.stored.items() if workload else ():
            if spec := schema.inputs.get(name):
                needs_values = not outlining or not spec.dtype.is_floating_point
                tensor = stored.read(spec.shape(values), spec.dtype, needs_values)
                inputs[name] = tensor.item() if spec.axes is None else tensor
        varied = set()
        with making(outlining):
            if schema.make_inputs and (workload is None or workload.custom):
                made = schema.make_inputs(dict(values), torch.device("cpu"))
                for name in workload.custom if workload else made.keys() & schema.inputs.keys():
                    if name not in made:
                        raise InvalidError(f"the custom_inputs_entrypoint does not return {name}")
                    inputs[name] = made[name]
                    varied |= {name} if outlining and outlining.is_plain(inputs[name]) else set()
            for name, spec in schema.inputs.items():
                if name not in inputs:
                    self._check_may_draw(name, spec, workload)
                    inputs[name], is_plain = random_inputs.draw(
                        name, spec.description, spec.shape(values), spec.dtype
                    )
                    varied |= {name} if is_plain else set()
        self._check_constraints({**values, **inputs})
        for each in schema.constraints:
            varied = {name for name in varied if not each.reads_values_of(name)}
        return self._sample_of({name: inputs[name] for name in schema.inputs}, varied, values)

    def _check_may_draw(self, name: str, spec: TensorSpec, workload: Workload | None) -> None:
        if workload and name in workload.custom:
            raise InvalidError(f"{name} is custom, but there is no custom_inputs_entrypoint")
        is_index = spec.dtype in (torch.int32, torch.int64)
        if is_index and (workload is None or name not in workload.random):
            raise InvalidError(
                f"no workload gives the integers {name}, and random ones could break a kernel's "
                f"assumptions; add {expected_places(self.file)}"
            )

    def _check_constraints(self, values: Mapping[str, Any]) -> None:
        """Those whose names all have values."""
        for each in self.schema.constraints:
            known = [values.get(name) for name in each.names]
            if any(value is None or getattr(value, "is_meta", False) for value in known):
                continue
            if not each.holds(values):
                stated = [f"{x}={values[x]}" for x in sorted(each.names) if type(values[x]) is int]
                with_values = f" with {', '.join(stated)}" if stated else ""
                raise InvalidError(f"the constraint {each.text} does not hold{with_values}")

    def _sample_of(self, inputs: dict[str, Any], varied: set[str], values: Attributes) -> Sample:
        tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}
        dtype = working_dtype(list(tensors.values()))
        lead = next(name for name, tensor in tensors.items() if tensor.dtype == dtype)

        def run(**named: Any) -> list[Any]:
            results = self.in_order(self.schema.run(*named.values()), named[lead].device)
            if len(results) != len(self.schema.outputs):
                raise ValueError(f"run must return {', '.join(self.schema.outputs)}")
            cast = []
            for (name, spec), result in zip(self.schema.outputs.items(), results, strict=True):
                if result.shape != spec.shape(values):
                    shapes = list(result.shape), list(spec.shape(values))
                    raise ValueError(f"{name} has shape {shapes[0]}, but is declared {shapes[1]}")
                if named[lead].dtype == dtype:
                    self.returned_dtypes[name] = result.dtype
                cast.append(result.to(named[lead].dtype if spec.dtype == dtype else spec.dtype))
            return cast

        return Sample(
            Reference(run, (), inputs),
            dtype,
            [index for index, tensor in enumerate(tensors.values()) if tensor.dtype == dtype],
            [index for index, name in enumerate(tensors) if name in varied],
        )

    def in_order(self, returned: Any, device: Any) -> list[Any]:
        """A function may return a tensor, a number, a tuple of them or a dict."""
        specs = self.schema.outputs
        if isinstance(returned, Mapping):
            returned = [returned[name] for name in specs if name in returned]
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        for index, (result, spec) in enumerate(zip(results, specs.values(), strict=False)):
            if isinstance(result, int | float):
                results[index] = torch.tensor(result, dtype=spec.dtype, device=device)
        return [] if returned is None else results


def _type_of(dtype: Any) -> type:
    return float if dtype.is_floating_point else bool if dtype == torch.bool else int


def _parse_scalar(name: str, text: str, dtype: Any) -> Any:
    flags = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
    kind = _type_of(dtype)
    try:
        return flags[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        words = {bool: "yes or no", int: "a whole number", float: "a number"}
        raise Error(f"--set: {name} is {words[kind]}, not '{text}'") from None
