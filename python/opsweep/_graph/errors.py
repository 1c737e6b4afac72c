"""The two ways in which tracing ends without a graph."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from opsweep._core import Error, InvalidError


class UntraceableError(Error):
    """The reference does something that a graph cannot hold."""


class RefusedError(InvalidError):
    """The reference itself raised an exception, which is this one's __cause__."""


class NoLoweringError(Exception):
    """A lowering does not cover these arguments. The text completes "it ..."."""


def calling_line() -> str:
    """The innermost line of the reference that is running, as " at FILE:LINE", or nothing."""
    return _user_line(traceback.walk_stack(sys._getframe()))


def raising_line(error: BaseException) -> str:
    return _user_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def _user_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    packages = (Path(__file__).parents[1], Path(str(sys.modules["torch"].__file__)).parent)
    libraries = tuple(f"{package}{os.sep}" for package in packages)
    for frame, line in frames:
        module = str(frame.f_globals.get("__name__"))
        if module == f"{__package__}.tracer":
            break
        if module not in ("contextlib", "copy") and not frame.f_code.co_filename.startswith(
            libraries
        ):
            return f" at {frame.f_code.co_filename}:{line}"
    return ""
