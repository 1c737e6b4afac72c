"""Loads a user's functions from FILE.py, or from the FILE.pickle that sweep() hands to workers."""

from __future__ import annotations

import hashlib
import importlib.util
import pickle
import re
import sys
from pathlib import Path
from types import ModuleType

from opsweep._backends.adapter import describe_exception
from opsweep._backends.functions import Functions
from opsweep._core import Error


def load_source(path: Path) -> Functions:
    """Runs the file afresh. Its version ends with a digest of its text."""
    path = path.absolute()
    folder = str(path.parent)
    # Under its own name it can import itself and be pickled, but it must not displace a module.
    stem = re.sub(r"\W", "_", path.stem)
    is_free = _is_free(stem, path)
    name = stem if is_free else f"_opsweep_backend_{stem}"
    module = ModuleType(name)
    module.__file__ = str(path)
    if folder not in sys.path:
        # Last, if the file would hide the very module that it is named after, such as torch.py.
        sys.path.insert(0 if is_free else len(sys.path), folder)
    sys.modules[name] = module
    try:
        # Compiled from the text that is digested: cached bytecode can be stale.
        text = path.read_bytes()
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise Error(f"cannot import {path}: {describe_exception(error)}") from None
    return Functions.of_module(path.name, module, digest=hashlib.sha256(text).hexdigest()[:12])


def _is_free(name: str, path: Path) -> bool:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) == str(path)
    found = importlib.util.find_spec(name)
    return found is None or found.origin == str(path)


def save_pickle(functions: Functions, path: Path) -> None:
    """Functions of modules that a worker can import go by name, and the others by value."""
    import cloudpickle

    modules = {
        sys.modules.get(getattr(f, "__module__", "")) for f in functions.by_operator.values()
    }
    by_value = [
        module
        for module in modules
        if module is not None
        and not _is_importable(module)
        and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        path.write_bytes(pickle.dumps((sys.path, cloudpickle.dumps(functions))))
    except Exception as error:
        raise Error(
            f"cannot send {functions.name} to a worker process: {error}. "
            "Define it at the top of an importable module, or pass isolate=False"
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _is_importable(module: ModuleType) -> bool:
    """Whether importing the module's top-level name afresh would find the same file."""
    top_name = module.__name__.partition(".")[0]
    top = sys.modules.get(top_name)
    for finder in sys.meta_path:
        found = finder.find_spec(top_name, None)
        if found is not None:
            return not found.has_location or found.origin == getattr(top, "__file__", None)
    return False


def load_pickle(path: Path) -> Functions:
    try:
        sys.path[:], pickled = pickle.loads(path.read_bytes())
        functions = pickle.loads(pickled)
    except (Exception, SystemExit) as error:
        raise Error(f"a worker cannot load the functions: {describe_exception(error)}") from None
    if not isinstance(functions, Functions):
        raise Error(f"{path} was not written by opsweep.sweep")
    return functions
