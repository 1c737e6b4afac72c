"""eigh and eigvalsh through torch.linalg."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opsweep._backends.adapter import Kernel, Request

Function = Callable[..., Any]
Prepare = Callable[[Function, Request], Function]


def _eigh(a: Any, *, uplo: str) -> Any:
    return tuple(torch.linalg.eigh(a, UPLO=uplo))


def _eigvalsh(a: Any, *, uplo: str) -> Any:
    return torch.linalg.eigvalsh(a, UPLO=uplo)


def _run(prepare: Prepare, function: Function, request: Request) -> object:
    if request.attributes.keys() & {"first", "last"}:
        raise NotImplementedError("PyTorch has no subsets of eigenvalues")
    return prepare(function, request)(*request.arguments)


def kernels(prepare: Prepare) -> dict[str, Kernel]:
    """`prepare` binds a call's attributes to a function, and may compile it."""
    return {
        "eigh": Kernel(partial(_run, prepare, _eigh)),
        "eigvalsh": Kernel(partial(_run, prepare, _eigvalsh)),
    }
