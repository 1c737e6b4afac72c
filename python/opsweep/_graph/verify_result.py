"""verify_result(): judges a result that the user already has. Importing this needs no PyTorch."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opsweep._core import Error
from opsweep._results import Result

_ELEMENTS_SHOWN = 2


def verify_result(
    result: Any,
    reference: Callable[..., Any] | Sequence[Callable[..., Any]],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    profile: str = "standard",
    arithmetic: str | Sequence[str] = (),
    raise_exception: bool = True,
) -> Result:
    """Checks that `result` is reference(*args, **kwargs), but for what rounding can explain.

    result: a tensor of PyTorch, NumPy, JAX or DLPack, or a nest of them. If the reference changes
        arguments in place, the kernel's versions of them may follow its results, and `args` must
        hold the values from before the call.
    reference: a PyTorch function or module. With a list, agreeing with one is enough. It is traced,
        and never run on the arguments, so it changes nothing.
    profile: "standard" lets every step round to the reference's dtype, and "strict" only to f32.
    arithmetic: what the hardware does beyond IEEE products and f32 sums, such as "tf32". What
        PyTorch's own switches allow on the result's device is added.

    Raises AssertionError for anything but a pass, unless `raise_exception` is False, and Error for
    bad arguments or a reference that cannot be traced.
    """
    __tracebackhide__ = True
    require_torch("verify_result")
    from opsweep._graph.judging import judge

    references = list(reference) if isinstance(reference, list | tuple) else [reference]
    declared = [arithmetic] if isinstance(arithmetic, str) else list(arithmetic)
    try:
        verdict = judge(result, references, args, kwargs, profile, declared)
    except Error as error:
        # The message names the user's line, and the tracer's frames would bury it.
        raise error.with_traceback(None) from error.__cause__
    if raise_exception and not verdict.passed:
        raise AssertionError(_report(verdict))
    return verdict


def require_torch(purpose: str) -> None:
    if not sys.modules.get("torch") and importlib.util.find_spec("torch") is None:
        raise Error(f"{purpose} traces its reference with PyTorch, which is not installed")


def _report(verdict: Result) -> str:
    lines = [f"{verdict.kind or verdict.status}: {verdict.reason}", f"  in {verdict.case}"]
    wrong = [element for element in verdict.worst if element.fault][1:]  # The reason has the first.
    lines += [
        f"  {each.output}[{','.join(map(str, each.index))}] is {each.got:.9g}, "
        f"expected {each.expected:.9g} within {each.bound:.3g}"
        for each in wrong[:_ELEMENTS_SHOWN]
    ]
    return "\n".join([*lines, *(f"  {finding}" for finding in verdict.findings)])
