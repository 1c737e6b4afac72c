"""Loads a user's functions from FILE.py."""

from __future__ import annotations

import hashlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from opsweep._backends.adapter import describe_exception
from opsweep._backends.functions import Functions
from opsweep._core import Error


def load_source(path: Path) -> Functions:
    """Its version ends with a digest of its text."""
    module, text = import_file(path)
    return Functions.of_module(path.name, module, digest=hashlib.sha256(text).hexdigest()[:12])


def import_file(path: Path) -> tuple[ModuleType, bytes]:
    """Runs the file afresh. Also gives the text that ran."""
    path = path.absolute()
    folder = str(path.parent)
    # Use the file's own name, so it can import itself and be pickled, unless that name is taken.
    stem = re.sub(r"\W", "_", path.stem)
    is_free = _is_free(stem, path)
    name = stem if is_free else f"_opsweep_backend_{stem}"
    module = ModuleType(name)
    module.__file__ = str(path)
    if folder not in sys.path:
        # The folder goes last if the file would shadow the module of that name, as torch.py would.
        sys.path.insert(0 if is_free else len(sys.path), folder)
    sys.modules[name] = module
    try:
        # Compile the same bytes that are hashed, since cached bytecode can be stale.
        text = path.read_bytes()
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise Error(f"cannot import {path}: {describe_exception(error)}") from None
    return module, text


def _is_free(name: str, path: Path) -> bool:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) == str(path)
    found = importlib.util.find_spec(name)
    return found is None or found.origin == str(path)
