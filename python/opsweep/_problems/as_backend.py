"""A solution as a backend with one kernel."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from opsweep import _core
from opsweep._backends.adapter import Adapter, Kernel, Request
from opsweep._backends.allocations import call_guarded
from opsweep._backends.framework import open_framework
from opsweep._backends.own_code import OwnCode
from opsweep._backends.stopwatch import Staged
from opsweep._problems.as_operator import ProblemOperator


class Solution(NamedTuple):
    prepare: Callable[[Request], Staged]
    """Does what `bench` should not time, and returns the call."""
    takes_out: bool
    text: bytes
    """All of its source."""
    module: Any


def usual_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def adapter_of(
    file: Path,
    operator: ProblemOperator,
    device: str,
    load: Callable[[Path, ProblemOperator, Any], Solution],
) -> Adapter:
    framework = open_framework("torch", device)
    if torch.device(device).type == "cuda" and torch.device(device).index is not None:
        torch.cuda.set_device(device)  # Solutions say .cuda() and mean the current one.
    solution = load(file, operator, torch.device(device))

    def stage(request: Request) -> Staged:
        call = solution.prepare(request)

        def run() -> object:
            with torch.no_grad():
                return call_guarded(call, (), {}, request.signature)

        return run

    declared = vars(solution.module).get("arithmetic")
    names = [declared] if isinstance(declared, str) else declared
    return Adapter(
        file.name,
        hashlib.sha256(solution.text).hexdigest()[:12],
        framework,
        {operator.name: Kernel(lambda request: stage(request)(), solution.takes_out, stage=stage)},
        framework.flushes,
        own_code=OwnCode.around(solution.module.__name__, solution.module.__file__, ()),
        declared=_core.arithmetic_names(list(names)) if isinstance(names, list | tuple) else (),
    )
