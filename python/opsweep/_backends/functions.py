"""A backend made of a user's functions, whether they come from a file or from sweep()."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

from opsweep import _core
from opsweep._backends.adapter import Adapter, Kernel, Request
from opsweep._backends.framework import FRAMEWORKS, open_framework
from opsweep._core import Error

Function = Callable[..., Any]

ABILITIES = ("tiles", "shards", "block_floats")


@dataclass(frozen=True)
class Functions:
    """Raises Error, starting with `name`, for any mistake in the other fields."""

    SETTINGS: ClassVar = ("framework", "version", "flushes", "supports")

    name: str
    by_operator: Mapping[str, Function]
    framework: str = "numpy"
    version: str = ""
    flushes: Collection[str] | None = None
    """None for those of the framework."""
    supports: Collection[str] = ()

    def __post_init__(self) -> None:
        try:
            self._check_functions()
            self._check_settings()
        except Error as error:
            raise Error(f"{self.name}: {error}") from None

    @classmethod
    def of_module(
        cls,
        name: str,
        module: ModuleType,
        *,
        version: str = "",
        overrides: Mapping[str, Any] | None = None,
    ) -> Functions:
        """`version` is used if the module has none; `overrides` replace its variables."""
        found = vars(module)
        functions = {op: found[op] for op in _core.signatures() if op in found}
        settings = {key: found[key] for key in cls.SETTINGS if key in found}
        # As in `from packaging import version`, which is no setting.
        if isinstance(settings.get("version"), ModuleType) or callable(settings.get("version")):
            del settings["version"]
        return cls(name, functions, **{"version": version, **settings, **(overrides or {})})

    def open(self, device: str) -> Adapter:
        try:
            framework = open_framework(self.framework, device)
        except Error as error:
            raise Error(f"{self.name}: {error}") from None
        kernels = {
            op: Kernel(partial(_call, function), _takes_out(function))
            for op, function in self.by_operator.items()
        }
        for op, kernel in kernels.items():
            if kernel.takes_out and not framework.is_mutable:
                raise Error(f"{self.name}: {op} takes out, but {self.framework} is immutable")
        flushes = framework.flushes if self.flushes is None else self.flushes
        return Adapter(self.name, self.version, framework, kernels, flushes, self.supports)

    def _check_functions(self) -> None:
        operators = list(_core.signatures())
        if not self.by_operator:
            raise Error(f"no function is named after an operator: {', '.join(operators)}")
        for op, function in self.by_operator.items():
            if op not in operators:
                raise Error(_core.unknown_name("operator", str(op), operators))
            if not callable(function):
                raise Error(f"{op} must be a function, not {type(function).__name__}")

    def _check_settings(self) -> None:
        if self.framework not in FRAMEWORKS:
            raise Error(_core.unknown_name("framework", str(self.framework), FRAMEWORKS))
        if not isinstance(self.version, str):
            raise Error(f"version must be a string, not {self.version!r}")
        if self.flushes is not None:
            for name in _checked_names("flushes", self.flushes, "f32"):
                try:
                    dtype = _core.dtype_name(name)
                except Error as error:
                    raise Error(f"flushes: {error}") from None
                if not dtype.startswith(("f", "bf")):
                    raise Error(f"flushes: {name} has no subnormals")
        for name in _checked_names("supports", self.supports, "tiles"):
            if name not in ABILITIES:
                raise Error(f"supports: {_core.unknown_name('ability', name, ABILITIES)}")


def _checked_names(setting: str, names: object, example: str) -> Collection[str]:
    if isinstance(names, list | tuple | set | frozenset) and all(isinstance(n, str) for n in names):
        return names
    raise Error(f'{setting} must be a list of names, such as ["{example}"], not {names!r}')


def _takes_out(function: Function) -> bool:
    try:
        return "out" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Compiled functions often have no signature.
        return False


def _call(function: Function, request: Request) -> object:
    if request.out is None:
        return function(*request.arguments, **request.attributes)
    out = tuple(request.out) if len(request.signature.outputs) > 1 else request.out[0]
    return function(*request.arguments, **request.attributes, out=out)
