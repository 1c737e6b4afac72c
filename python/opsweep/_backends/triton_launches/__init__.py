"""Watches the Triton kernels that a user's function launches: see docs/guides/triton.md.

Importing this needs no Triton.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from opsweep._backends.triton_launches.state import FASTEST, FIRST, Choice, Declined

__all__ = [
    "FASTEST",
    "FIRST",
    "choose_config",
    "doubt_about",
    "is_interpreted",
    "is_left_alone",
    "other_configs",
    "watching",
]

_INTERPRETER = "triton.runtime.interpreter"

_choice = Choice(FASTEST)


def choose_config(name: str, has_trials: bool = False) -> None:
    """For the calls that follow."""
    global _choice
    _choice = Choice(name, has_trials)


def other_configs() -> list[str]:
    """Those that the calls since `choose_config` could have had, if they had the first."""
    return list(_choice.others) if _choice.name == FIRST else []


def is_left_alone() -> bool:
    """Whether `watching` has nothing to do, so that a timed call can spare its cost."""
    return _choice.name == FASTEST and _INTERPRETER not in sys.modules


def is_interpreted() -> bool:
    """A function may import Triton only once it is called, so the variable counts too."""
    is_asked = os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")
    return _INTERPRETER in sys.modules or (is_asked and find_spec("triton") is not None)


@contextmanager
def watching() -> Iterator[None]:
    """Around one call. Raises NotImplementedError if it cannot be judged, even if the function
    caught the exception and went another way."""
    choice = _choice
    try:
        with ExitStack() as hooks:
            if "triton" in sys.modules or is_interpreted():
                from opsweep._backends.triton_launches import autotuning

                if is_interpreted():
                    from opsweep._backends.triton_launches import interpreter

                    hooks.enter_context(interpreter.watching())
                hooks.enter_context(autotuning.pinned(choice, is_interpreted()))
            yield
    except Exception:
        Declined.raise_pending()
        raise
    Declined.raise_pending()
    if choice.name not in (FIRST, FASTEST) and not choice.is_met:
        offered = ", ".join([FIRST, *choice.others])
        raise NotImplementedError(f"no autotuner of this call has that config; there are {offered}")


def doubt_about(dtypes: Collection[str]) -> str | None:
    """A fault of the interpreter that the kernels which this process has run may have met, on
    tensors of these dtypes."""
    if _INTERPRETER not in sys.modules:
        return None
    from opsweep._backends.triton_launches import narrow_floats

    return narrow_floats.doubt_about(dtypes)
