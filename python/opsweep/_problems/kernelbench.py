"""A KernelBench problem: a file with Model, get_inputs, get_init_inputs and module-level sizes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opsweep._backends.adapter import describe_exception
from opsweep._core import Error
from opsweep._graph.reference import Reference
from opsweep._graph.tensors import FP8_ROUNDINGS
from opsweep._operators.operands import has_structure, working_dtype
from opsweep._problems import reduction, sizes
from opsweep._problems.outlining import IgnoringDevices, Outlining, making, needs_values
from opsweep._problems.problem import Attributes, Problem, Sample
from opsweep._problems.scripts import Script
from opsweep._problems.sizes import Size


class KernelBenchProblem(Problem):
    def __init__(self, file: Path, overrides: Sequence[str]) -> None:
        super().__init__()
        self.file, self.name = file, sizes.operator_name(file.stem)
        self._script = Script(file)
        self.keys: dict[str, str] = {}
        """The attribute of each size, by its name in the file."""
        found = vars(self._first_run())
        self._check_contents(found)
        self.summary = (inspect.cleandoc(found["Model"].__doc__ or "")).partition("\n")[0]

        self.declared: dict[str, Size] = {}
        """By name, before --set."""
        derived = set()
        for statement in self._script.statements:
            others = (statement.read - set(statement.assigned)) & self.declared.keys()
            for name in statement.assigned:
                if (size := sizes.as_size(found.get(name))) is not None:
                    self.declared[name] = size
                    derived |= {name} if others else set()
        self.keys = sizes.keys_of(self.declared)
        self._by_key = {self.keys[name]: size for name, size in self.declared.items()}
        self._given = sizes.given_sizes(overrides, self._by_key)
        free = [key for name, key in self.keys.items() if name not in derived]
        self.defaults = {key: self._by_key[key] for key in free} | self._given

    def _first_run(self) -> ModuleType:
        try:
            try:
                return self.module({}, Outlining())
            except Exception as error:
                if not needs_values(error):
                    raise
                return self.module({})
        except (Exception, SystemExit) as error:
            raise Error(f"cannot import {self.file}: {describe_exception(error)}") from None

    def _check_contents(self, found: dict[str, Any]) -> None:
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if callable(found.get(name)):
                continue
            hint = "; it has ModelNew, so it is a solution, and the problem comes first"
            raise Error(f"{self.file} defines no {name}{hint if 'ModelNew' in found else ''}")

    def declarations(self) -> list[dict[str, Any]]:
        """A derived size has no default, so that it follows the others unless a case states it."""
        return [
            sizes.declaration(key, self.defaults.get(key, size), key in self.defaults)
            for key, size in self._by_key.items()
        ]

    def fit(self, max_elements: int) -> dict[str, Size]:
        if not max_elements:
            return {}
        free = {key: size for key, size in self.defaults.items() if key not in self._given}
        return reduction.reduced(self, self.defaults, free, max_elements)

    def module(self, attributes: Attributes, outlining: Outlining | None = None) -> ModuleType:
        """The file, run afresh with those sizes."""

        def adjust(name: str, size: Size) -> Size:
            return attributes.get(self.keys.get(name, ""), size)  # type: ignore[no-any-return]

        @contextmanager
        def context() -> Iterator[None]:
            with IgnoringDevices(), outlining or torch.no_grad():
                yield

        with making(may_use_gpu=True):
            return self._script.run("problem", adjust, context)

    def _make(self, attributes: Attributes, outlining: Outlining | None) -> Sample:
        module = self.module(attributes, outlining)
        model = construct(module.Model, module, outlining)
        with making(outlining):
            inputs = module.get_inputs()
        if not isinstance(inputs, list | tuple):
            raise TypeError(f"get_inputs must return a list, not {type(inputs).__name__}")
        cast = {id(each) for each in (*model.parameters(), *model.buffers())}
        _register_attributes(model)
        reference = Reference(model, inputs)
        tensors, count = reference.tensors, reference.argument_count
        floats = [i for i, x in enumerate(tensors) if x.is_floating_point()]
        floats = [i for i in floats if tensors[i].dtype not in FP8_ROUNDINGS]
        arguments = [index for index in floats if index < count]
        dtype = working_dtype([tensors[i] for i in arguments or floats] or tensors)
        following = [
            index
            for index, tensor in enumerate(tensors)
            if (tensor.dtype == dtype if index < count else index in floats and id(tensor) in cast)
        ]
        # A solution may rely on what get_inputs builds, such as a triangular matrix.
        varied = [
            index
            for index in arguments
            if (outlining.is_plain(tensors[index]) if outlining else _looks_plain(tensors[index]))
        ]
        return Sample(reference, dtype, following, varied)


def construct(
    kind: Any, problem: ModuleType, outlining: Outlining | None, may_use_gpu: bool = True
) -> Any:
    """As KernelBench makes both models. It leaves them in training mode."""
    with making(outlining):
        arguments = problem.get_init_inputs()
    with making(outlining, may_use_gpu):
        model = kind(*arguments)
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"{type(model).__name__} must be a torch.nn.Module")
    return model


def _looks_plain(tensor: Any) -> bool:
    """For a problem that has no outline."""
    return not has_structure(tensor) and 4 * int((tensor == 0).sum()) < tensor.numel()


def _register_attributes(model: Any) -> None:
    """Makes inputs of the tensors that modules hold as plain attributes."""
    for module in model.modules():
        for name, value in list(vars(module).items()):
            if isinstance(value, torch.Tensor):
                del vars(module)[name]
                module.register_buffer(name, value)
