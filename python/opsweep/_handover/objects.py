"""How an object is recognised in another process, and what parts it has."""

from __future__ import annotations

import ctypes
import hashlib
import inspect
import sys
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from opsweep._backends.own_code import LIBRARIES, is_installed

Parts = dict[Hashable, Any]

# An address above this is surely not meant as a number.
LARGEST_SIZE = 1 << 40

NEVER_USERS = LIBRARIES | sys.stdlib_module_names | {"opsweep", "cupy"}

# Where functools, JAX, torch.compile, Triton and torch.library keep the function that they wrap.
_WRAPPED = ("__wrapped__", "fn", "_init_fn")
_FIXED_PARTS: dict[type, tuple[str, ...]] = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
}


class Objects:
    """The user's code is that of `packages`, and all that is not installed."""

    def __init__(self, packages: frozenset[str]) -> None:
        self._packages = packages
        self._is_users: dict[str, bool] = {}

    def is_users_module(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        if name not in self._is_users:
            package = name.partition(".")[0]
            file = vars(sys.modules[name]).get("__file__") if name in sys.modules else None
            is_own = package in self._packages or (file and not is_installed(Path(file)))
            self._is_users[name] = name == "__main__" or (
                bool(is_own) and package not in NEVER_USERS
            )
        return self._is_users[name]

    def is_users(self, value: object) -> bool:
        """For a function or a class."""
        if isinstance(value, FunctionType):
            return self.is_users_module(value.__globals__.get("__name__"))
        return isinstance(value, type) and self.is_users_module(value.__module__)

    def wrapped_by(self, value: object) -> Parts:
        """The way to the user's function inside a library's wrapper, if that is what it is."""
        if not callable(value) or self.is_users(value) or self.is_users(type(value)):
            return {}
        own = getattr(value, "__dict__", {})
        inner = {key: own[key] for key in _WRAPPED if key in own}
        return {
            k: each for k, each in inner.items() if self.is_users(each) or self.wrapped_by(each)
        }

    def is_known_by_label(self, value: object) -> bool:
        """Whether equal labels make two objects the same, but for any parts."""
        is_code = inspect.isroutine(value) or isinstance(value, type | ModuleType)
        return (is_code and not isinstance(value, MethodType)) or self.is_address(value)

    def label(self, value: Any) -> str:
        kind = type(value).__qualname__
        if self.is_address(value):
            return "an address in memory"
        if isinstance(value, ctypes.CDLL):
            return f"a library with {_describe_library(value._name)}"
        if wrapped := self.wrapped_by(value):
            return f"a {kind} around {', '.join(map(self.label, wrapped.values()))}"
        if isinstance(value, FunctionType):
            code = value.__code__
            cells = f" with {', '.join(code.co_freevars)}" if code.co_freevars else ""
            return f"the function {value.__globals__.get('__name__')}.{value.__qualname__}{cells}"
        if callable(value) or isinstance(value, ModuleType):
            with suppress(Exception):
                return f"the {kind} {getattr(value, '__module__', '')}.{value.__name__}"
        return f"a {kind}"

    def code_parts(self, value: Any) -> Parts | None:
        """Those that pickling by name would leave out. None for an object that has no such."""
        if isinstance(value, FunctionType) and self.is_users(value):
            names = ("__code__", "__defaults__", "__kwdefaults__", "__dict__")
            cells: Parts = dict(enumerate(value.__closure__ or ()))
            return cells | {name: getattr(value, name) for name in names}
        if isinstance(value, CellType):
            with suppress(ValueError):
                return {"cell_contents": value.cell_contents}
            return {}
        if self.is_users(value):
            return {
                name: each
                for name, each in vars(value).items()
                if not (name.startswith("_") and name.endswith("_")) or inspect.isfunction(each)
            }
        if type(value) in (staticmethod, classmethod, property):
            return self.data_parts(value)
        return self.wrapped_by(value) or None

    def data_parts(self, value: Any) -> Parts | None:
        """For an object that cannot be pickled whole. None if it cannot be taken apart either."""
        if isinstance(value, dict):
            return dict(value) if all(isinstance(key, str | int) for key in value) else None
        if isinstance(value, list | tuple):
            return dict(enumerate(value))
        if type(value) in _FIXED_PARTS:
            return {name: getattr(value, name) for name in _FIXED_PARTS[type(value)]}
        # Or else a library's, whose insides are its own affair.
        if self.is_users(type(value)) or type(value).__name__ == "SimpleNamespace":
            state = object.__getstate__(value)
            own, slots = state if isinstance(state, tuple) else (state, {})
            return {**(own or {}), **slots}
        return None

    def set_part(self, holder: Any, key: Any, value: object) -> None:
        """Raises an exception if it cannot be changed."""
        if self.wrapped_by(holder) or (isinstance(holder, FunctionType) and isinstance(key, int)):
            raise TypeError("it cannot be replaced there")
        if isinstance(holder, dict | list | tuple):
            holder[key] = value  # type: ignore[index]
        elif isinstance(holder, type):
            setattr(holder, key, value)
        else:
            object.__setattr__(holder, key, value)

    def is_address(self, value: object) -> bool:
        """Such as a C library's handle, which means nothing in another process."""
        is_likely = type(value) is int and value > 1 << 20 and value % 16 == 0
        return is_likely and any(value in each for each in self._allocated)

    @cached_property
    def _allocated(self) -> list[range]:
        ranges = []
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            first, end = (int(each, 16) for each in line.split()[0].split(b"-"))
            # Low addresses are ordinary sizes too, so of those only the heap's count.
            if first > LARGEST_SIZE or line.endswith(b"[heap]"):
                ranges.append(range(first, end))
        return ranges


def is_importable(module: ModuleType) -> bool:
    """Whether importing the module's top-level name afresh would find the same file."""
    top_name = module.__name__.partition(".")[0]
    top = sys.modules.get(top_name)
    for finder in sys.meta_path:
        found = finder.find_spec(top_name, None)
        if found is not None:
            return not found.has_location or found.origin == getattr(top, "__file__", None)
    return False


def _describe_library(name: object) -> str:
    """By its contents, since an import may build it in a new folder each time."""
    path = Path(str(name))
    if not path.is_file():
        return f"the name {path.name}"
    return f"the digest {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
