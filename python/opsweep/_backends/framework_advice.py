"""Names the fix for a `framework` that is misspelt, missing or not that of the functions."""

from __future__ import annotations

import re
import traceback
from types import ModuleType

from opsweep import _core
from opsweep._backends.framework import FRAMEWORKS
from opsweep._core import Error

# Whose arrays the users of each library have.
_FRAMEWORK_OF = {
    **dict.fromkeys(("torch", "pytorch", "triton", "cuda", "cupy"), "torch"),
    **dict.fromkeys(("jax", "jnp", "pallas"), "jax"),
    **dict.fromkeys(("numpy", "np", "scipy"), "numpy"),
}
_ARRAYS = {"numpy": "NumPy's arrays", "torch": "PyTorch's tensors", "jax": "JAX's arrays"}
# How an error speaks of them.
_TYPE_NAMES = {
    "numpy": r"ndarray|numpy\.dtypes",
    "torch": r"'Tensor' object|torch\.Tensor|'torch\.\w+' as a data type|unsupported ScalarType",
    "jax": r"ArrayImpl|JAX array",
}
# Of tensors alone. They tell what a file that imports nothing was written for.
_TORCH_METHODS = """abs clamp clone contiguous data_ptr detach dim double exp float half
    is_contiguous is_cuda log masked_fill new_empty new_zeros numel pow relu sigmoid softmax sqrt
    stride tanh to type_as unsqueeze"""
_TRITON_ON_HOST = r"^0 active drivers|cannot be accessed from Triton"
_HOW_TO_RUN_TRITON = "Triton needs tensors on a GPU, or else TRITON_INTERPRET=1 in the environment"


def check_framework_name(value: object) -> None:
    if value in FRAMEWORKS:
        return
    name = value.__name__ if isinstance(value, ModuleType) else str(value)
    meant = _FRAMEWORK_OF.get(re.split("[.:]", name.strip().lower())[0])
    if meant is None:
        raise Error(_core.unknown_name("framework", name, FRAMEWORKS))
    given = f"the module {name}" if isinstance(value, ModuleType) else repr(value)
    device = ", and give the device as in --backend FILE.py:cuda" if "cuda" in name else ""
    raise Error(f'framework is {given}; write framework = "{meant}"{device}')


def advice_on(framework: str, is_of_file: bool, error: BaseException) -> str | None:
    """If the error may come from arrays of another framework than the function was written for,
    or from launching a Triton kernel without a GPU."""
    if isinstance(error, RuntimeError | ValueError) and re.search(_TRITON_ON_HOST, str(error)):
        return _HOW_TO_RUN_TRITON
    if not isinstance(error, TypeError | AttributeError | RuntimeError | ValueError):
        return None
    imported = _imported_by(error)
    is_about_arrays = re.search(_TYPE_NAMES[framework], str(error)) is not None
    # NumPy is the default, and `x.size(0)` raises a TypeError that names no array.
    is_unlikely = framework == "numpy" and "torch" in imported and "numpy" not in imported
    if not is_about_arrays and not (is_unlikely and isinstance(error, TypeError | AttributeError)):
        return None
    others = [name for name in ("torch", "jax", "numpy") if name in imported and name != framework]
    if isinstance(error, AttributeError) and framework != "torch":
        is_of_torch = error.name in _TORCH_METHODS.split() or "torch" in others
        others = ["torch"] if is_of_torch else ["jax"] if error.name == "at" else others
    elif isinstance(error, AttributeError):
        import numpy as np

        others = (
            (others or ["numpy"])
            if error.name == "at" or hasattr(np.ndarray, error.name or "")
            else []
        )
    if not others:
        return None
    fix = (
        f'set framework = "{others[0]}" in its file'
        if is_of_file
        else f'pass framework="{others[0]}"'
    )
    return f"the function got {_ARRAYS[framework]}; if it takes {_ARRAYS[others[0]]}, {fix}"


def _imported_by(error: BaseException) -> set[str]:
    """The frameworks that the backend's function can name."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] in ("opsweep", "contextlib"):
            continue
        homes = (
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            for value in (frame.f_globals | frame.f_locals).values()
            if isinstance(value, ModuleType) or callable(value)
        )
        packages = {str(home).partition(".")[0] for home in homes}
        return {_FRAMEWORK_OF[package] for package in packages if package in _FRAMEWORK_OF}
    return set()
