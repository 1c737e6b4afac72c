"""verify() and @operator. Importing this needs no PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeVar, Unpack

from opsweep import _core, _sweep
from opsweep._backends.functions import Functions
from opsweep._core import Error
from opsweep._graph.verify_result import require_torch
from opsweep._operators import catalog
from opsweep._results import Results

Function = TypeVar("Function", bound=Callable[..., Any])
Sizes: TypeAlias = Mapping[str, Collection[int] | int | str] | Literal["fixed"] | None


def verify(
    kernel: Callable[..., Any],
    reference: Callable[..., Any] | Sequence[Callable[..., Any]],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dims: Sequence[str | None] | Mapping[str, str] | None = None,
    sizes: Sizes = None,
    dtypes: Sequence[Any] = (),
    cases: str | Sequence[str] = (),
    suites: str | Sequence[str] = (),
    overrides: Mapping[str, object] | None = None,
    raise_exception: bool = True,
    **options: Unpack[_sweep.Options],
) -> Results:
    """Checks a kernel against a PyTorch reference: on this example, and then on other values, sizes
    and strides. Gradients are checked too, for the tensors that require one.

    kernel: any function or module that takes the same arguments.
    reference: a PyTorch function or module. With a list, agreeing with one is enough.
    dims: names for the axes of the tensors, as in ("M,K", "K,N"). Without them, axes of equal
        extent move together.
    sizes: those that dimensions may take, as in {"K": [64, 128]}, or "fixed".
    dtypes: more than the example's.
    cases: case lines to run instead of the sweep.
    suites: such as "example", "values", "shapes" and "strides".

    The other keywords are those of sweep(). Raises AssertionError for anything but a pass, unless
    `raise_exception` is False, and Error for bad arguments or a reference that cannot be traced.
    """
    __tracebackhide__ = True
    require_torch("verify")
    from opsweep._operators.from_example import subject_of

    _sweep.check_options(options)
    references: list[Any] = list(reference) if isinstance(reference, list | tuple) else [reference]
    try:
        subject = subject_of(kernel, references, args, kwargs, dims, sizes, _dtype_names(dtypes))
        name = str(getattr(kernel, "__name__", type(kernel).__name__))
        settings: dict[str, Any] = {k: v for k, v in options.items() if k in Functions.SETTINGS}
        settings.setdefault("framework", subject.framework)
        with catalog.defining(subject.definitions):
            functions = Functions(
                name,
                subject.kernels,
                **settings,
                module_name=str(getattr(kernel, "__module__", None) or ""),
            )
            targets = [cases] if isinstance(cases, str) else list(cases or subject.kernels)
            request = _sweep.Request(targets, suites, overrides, subject.device)
            results = _sweep.run(functions, request, options, _rerun_advice)
    except Error as error:
        # The message names the user's line, and the tracer's frames would bury it.
        raise error.with_traceback(None) from error.__cause__
    results = _without_declined(results, subject.optional)
    if raise_exception:
        results.assert_passed()
    return results


def operator(
    *, sizes: Sizes = None, dtypes: Sequence[Any] = (), **axes: str
) -> Callable[[Function], Function]:
    """Makes a PyTorch function the reference of an operator of its name, and of NAME_bw.

    Each tensor parameter is given its axes, as in x="M,N". "M=8" sets a default size, a number is a
    fixed extent, and "M:i64" gives the tensor a dtype of its own. Other parameters need defaults,
    and are the operator's attributes. `sizes` is as for verify(), and `dtypes` replaces f32, f16
    and bf16.
    """
    require_torch("opsweep.operator")
    from opsweep._operators.declared import define

    if not axes:
        raise Error('opsweep.operator needs the axes of each tensor, as in x="M,N"')

    def mark(function: Function) -> Function:
        try:
            definitions = define(function, axes, sizes, _dtype_names(dtypes))
            catalog.registry_of(definitions, {})  # It checks the names.
        except Error as error:
            raise Error(f"{function.__name__}: {error}") from None
        catalog.defined.update((each.name, each) for each in definitions)
        return function

    return mark


def _dtype_names(dtypes: Any) -> list[str]:
    listed = dtypes if isinstance(dtypes, list | tuple | set) else [dtypes]
    names = [_core.dtype_name(str(each).removeprefix("torch.")) for each in listed]
    for name in set(names) - {"f64", "f32", "f16", "bf16"}:
        raise Error(f"dtypes may be f64, f32, f16 and bf16, not {name}")
    return names


def _without_declined(results: Results, op: str | None) -> Results:
    own = [result for result in results.cases if result.op == op]
    if not own or any(result.status != "unsupported" for result in own):
        return results
    return replace(
        results,
        cases=tuple(result for result in results.cases if result.op != op),
        coverage=("Gradients were not checked: the kernel is not connected to autograd.",),
        unjudged=tuple(text for text in results.unjudged if str(op) not in text),
    )


def _rerun_advice(case: str) -> str:
    return f"opsweep.verify(..., cases={case!r})"
