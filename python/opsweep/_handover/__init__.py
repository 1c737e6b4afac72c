"""Hands the functions of sweep() to its workers, in the state that the caller has them in.

Pickling sends a function of an importable module by name, so a worker gets it as it was on import.
A snapshot of all that the function uses goes with it, and the worker changes whatever differs.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from opsweep._backends.adapter import describe_exception
from opsweep._backends.functions import Functions
from opsweep._backends.own_code import OwnCode, module_of
from opsweep._core import Error
from opsweep._handover import settings
from opsweep._handover.objects import Objects, is_importable
from opsweep._handover.snapshot import Restorer, SnapshotTaker, StateError
from opsweep._operators import catalog


def save(functions: Functions, definitions: Sequence[catalog.Definition], path: Path) -> None:
    """Functions of modules that a worker can import go by name, and the others by value."""
    values = [*functions.by_operator.values(), *(f for d in definitions for f in d.functions)]
    homes = {functions.module_name, *map(module_of, values)}
    packages = OwnCode.around(functions.module_name, functions.module_file, values).packages
    taker = SnapshotTaker(Objects(packages))
    try:
        with _by_value({sys.modules.get(name) for name in homes}):
            pickled = taker.dumps((functions, definitions))
            snapshot = taker.take()
        state = (packages, snapshot, settings.read(), functions.name, pickled)
        path.write_bytes(pickle.dumps((sys.path, pickle.dumps(state))))
    except Exception as error:
        raise Error(
            f"cannot send {functions.name} to a worker process: {error}. "
            "Define it at the top of an importable module, or pass isolate=False"
        ) from error


@cache
def load(path: Path) -> Functions:
    """Also adds the definitions to this process's."""
    try:
        sys.path[:], state = pickle.loads(path.read_bytes())
        packages, snapshot, chosen, name, pickled = pickle.loads(state)
        Restorer(Objects(packages)).restore(snapshot)
        loaded: tuple[Functions, list[catalog.Definition]] = pickle.loads(pickled)
        functions, definitions = loaded
        catalog.defined.update((each.name, each) for each in definitions)
        settings.apply(chosen, functions.framework)
    except StateError as error:
        raise Error(
            f"a worker cannot run {name} as this process has it: {error}. Pass isolate=False"
        ) from None
    except (Exception, SystemExit) as error:
        raise Error(f"a worker cannot load the functions: {describe_exception(error)}") from None
    return functions


@contextmanager
def _by_value(modules: set[ModuleType | None]) -> Iterator[None]:
    import cloudpickle

    registered = [
        module
        for module in modules
        if module is not None
        and not is_importable(module)
        and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in registered:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in registered:
            cloudpickle.unregister_pickle_by_value(module)
