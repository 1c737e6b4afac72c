"""The settings of libraries that can change what a function computes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from opsweep import _core

Setting = tuple[str, Callable[[], Any], Callable[[Any], object]]
"""A name, and how to get and to set it."""
Chosen = dict[str, dict[str, Any]]
"""Values by library and name."""

# Under torch.backends. Each older switch comes before the newer ones that it also sets.
_TORCH_FLAGS = (
    "cudnn.enabled",
    "cudnn.benchmark",
    "cudnn.deterministic",
    "cudnn.allow_tf32",
    "mkldnn.enabled",
    "mkldnn.deterministic",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.allow_fp16_accumulation",
    "fp32_precision",
    "cuda.matmul.fp32_precision",
    "cudnn.fp32_precision",
    "cudnn.conv.fp32_precision",
    "mkldnn.fp32_precision",
    "mkldnn.matmul.fp32_precision",
    "mkldnn.conv.fp32_precision",
)


def _of_torch(torch: Any) -> Iterator[Setting]:
    for name in ("default_dtype", "default_device", "float32_matmul_precision"):
        yield name, getattr(torch, f"get_{name}"), getattr(torch, f"set_{name}")
    yield "deterministic", torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode
    # A worker that has been given a share of the processors keeps to it.
    if "OPSWEEP_THREADS" not in os.environ:
        yield "threads", torch.get_num_threads, torch.set_num_threads
    yield "flush_denormal", lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal
    yield "inference", torch.is_inference_mode_enabled, partial(_enter, torch.inference_mode)
    yield "grad", torch.is_grad_enabled, torch.set_grad_enabled
    for device in ("cpu", "cuda") if hasattr(torch, "get_autocast_dtype") else ():
        for get, set_to in (
            (torch.get_autocast_dtype, torch.set_autocast_dtype),
            (torch.is_autocast_enabled, torch.set_autocast_enabled),
        ):
            yield f"{device} {get.__name__}", partial(get, device), partial(set_to, device)
    for kind in ("flash", "mem_efficient", "math", "cudnn"):
        yield (
            f"{kind} attention",
            getattr(torch.backends.cuda, f"{kind}_sdp_enabled"),
            getattr(torch.backends.cuda, f"enable_{kind}_sdp"),
        )
    for flag in _TORCH_FLAGS:
        yield _attribute(torch, f"backends.{flag}")


def _of_compiler(config: Any) -> Iterator[Setting]:
    yield "all", config.save_config, config.load_config


def _of_jax(jax: Any) -> Iterator[Setting]:
    for name, value in jax.config.values.items():
        if isinstance(value, bool | int | float | str | None):
            yield name, partial(lambda same: same, value), partial(jax.config.update, name)


def _of_opsweep(package: Any) -> Iterator[Setting]:
    yield "instruction_set", _core.instruction_set, _core.use_instruction_set


_LIBRARIES: dict[str, Callable[[Any], Iterator[Setting]]] = {
    "torch": _of_torch,
    "torch._dynamo.config": _of_compiler,
    "torch._inductor.config": _of_compiler,
    "jax": _of_jax,
    "opsweep": _of_opsweep,
}
# Modes that are on for the rest of a worker's life.
_entered: list[Any] = []


def _enter(mode: Callable[[bool], Any], is_on: bool) -> None:
    _entered.append(mode(is_on))
    _entered[-1].__enter__()


def _attribute(root: object, path: str) -> Setting:
    holder, _, name = path.rpartition(".")
    return (
        path,
        partial(attrgetter(path), root),
        lambda value: setattr(attrgetter(holder)(root), name, value),
    )


def _value_of(get: Callable[[], Any]) -> list[Any]:
    """Empty if this version lacks the setting, or has it under its newer name."""
    with suppress(AttributeError, RuntimeError, TypeError):
        return [get()]
    return []


def read() -> Chosen:
    return {
        library: {
            name: value
            for name, get, _ in settings(sys.modules[library])
            for value in _value_of(get)
        }
        for library, settings in _LIBRARIES.items()
        if library in sys.modules
    }


def apply(chosen: Chosen, framework: str) -> None:
    """To the libraries that the functions use. Others are not imported for this."""
    if framework in chosen:
        import_module(framework)
    for library, values in chosen.items():
        if library not in sys.modules:
            continue
        for name, get, set_to in _LIBRARIES[library](sys.modules[library]):
            if name in values and _value_of(get) != [values[name]]:
                set_to(values[name])
