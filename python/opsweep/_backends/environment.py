"""Tells a worker's runner which environment variables the user's code reads, for --resume."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path

from opsweep import _core
from opsweep._backends.own_code import is_installed


def note_reads() -> None:
    """Hooks os.environ. Reads by libraries are ignored: their variables vary by cluster job."""
    get = type(os.environ).__getitem__

    def noting(environment: os._Environ[str], name: str) -> str:
        frame = sys._getframe(1)
        # environ.get, os.getenv and `in` all call this, so skip their frames to find the caller.
        while frame.f_globals.get("__name__") in ("os", "collections.abc") and frame.f_back:
            frame = frame.f_back
        _note(name, frame.f_globals.get("__name__", ""), frame.f_code.co_filename)
        return get(environment, name)

    type(os.environ).__getitem__ = noting  # type: ignore[method-assign]


@cache
def _note(name: str, module: str, file: str) -> None:
    if not (
        module.startswith("opsweep.") or file.startswith("<") or is_installed(Path(file).resolve())
    ):
        _core.note_environment_variable(os.fsencode(name))
