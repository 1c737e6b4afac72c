"""sweep() and check(): the engine, driven from a script, a notebook or a test."""

from __future__ import annotations

import math
import os
import shlex
import sys
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack

from opsweep import _core, _handover
from opsweep._backends import open_backend
from opsweep._backends.functions import Function, Functions
from opsweep._core import Error
from opsweep._operators import catalog
from opsweep._results import Cause, Element, Result, Results
from opsweep._tensor import format_shape

PathOrName: TypeAlias = str | os.PathLike[str]
Backend: TypeAlias = (
    PathOrName | Function | Sequence[Function] | Mapping[str, Function] | ModuleType
)

_DEFAULT_TIMEOUT_SECONDS = 120.0
_MOST_RANKS = 256


class Options(TypedDict, total=False):
    """The keywords that sweep() and check() share."""

    profile: str
    """Either "standard", the default, or "strict"."""
    isolate: bool
    """False runs cases in this process, where a debugger works and a crash is fatal."""
    jobs: int
    timeout: float
    """Seconds for each case."""
    max_ranks: int
    """The most processes for a backend that runs one process per rank, and so its largest mesh."""
    db: PathOrName
    """A database in which to keep the run, for `opsweep explain` and `opsweep report`."""
    known: PathOrName | Sequence[PathOrName]
    """Files of known failures. A stale rule gives a warning."""
    experiments: int
    """The most cases that test the causes of a sweep's failures: 200, or 0 for none."""
    arithmetic: str | Sequence[str]
    """What the hardware does beyond IEEE products and f32 sums, such as "tf32"."""
    max_elements: int
    """Default sweeps leave out the cases that have a larger operand."""
    fuzz: float
    """Seconds for which further cases are drawn, after the sweep."""
    fuzz_seed: int
    script: PathOrName
    """If a case fails, it is shrunk and written to this file, as by `opsweep shrink --script`."""
    # What a backend file says in module variables, for functions that are passed directly.
    framework: str
    version: str
    flushes: Collection[str]
    supports: Collection[str]
    launch: str


class Request(NamedTuple):
    targets: list[str]
    suites: str | Sequence[str] = ()
    overrides: Mapping[str, object] | None = None
    device: str = ""
    """For functions."""
    is_detailed: bool = False


def worker_command() -> list[bytes]:
    # -P: a file in the user's folder must not hide a module. -u: a crash must not lose output.
    return [os.fsencode(sys.executable), b"-P", b"-u", b"-m", b"opsweep._worker"]


def sweep(
    backend: Backend,
    *targets: PathOrName,
    suites: str | Sequence[str] = (),
    overrides: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Runs cases on a backend and judges them.

    backend: a function, a list or module of functions named after operators, a dict from operators
        to functions, or anything that --backend takes.
    targets: operators, patterns of them, sweep files and case lines. By default, the default sweeps
        of the functions' operators, or of all operators.
    suites: the names of the suites to run.
    overrides: axes to replace, as with --set: {"dtype": ["f32", "bf16"], "shape": (33, 65)}.

    Raises Error for bad arguments or a backend that cannot be opened, and never for a finding.
    """
    request = Request(list(map(_path_text, targets)), suites, overrides)
    return _run_on(backend, request, options)


def check(case: str, backend: Backend = "cpu", **options: Unpack[Options]) -> Result:
    """Runs one case line. The result has its worst elements even if it passes. Of an autotuned
    kernel's configurations, it is that of the first one that fails, if any does."""
    if not isinstance(case, str):
        raise Error(f"expected a case line such as 'elu_bw shape=64 dtype=bf16', not {case!r}")
    options.setdefault("jobs", 1)
    line = _core.canonical_case(case, catalog.registry_of(_definitions_for([case]), {}))
    results = _run_on(backend, Request([line], is_detailed=True), options)
    inconclusive = [each for each in results.cases if each.status == "inconclusive"]
    return (results.failures or inconclusive or results.cases)[0]


def _run_on(backend: Backend, request: Request, options: Options) -> Results:
    check_options(options)
    subject = _resolve(backend, request.targets, options)
    if not request.targets and isinstance(subject, Functions):
        # All that a module has is meant, so none of its functions may be passed over.
        for mistake in subject.misspelt_operators():
            raise Error(mistake.message)
    targets = request.targets or (["*"] if isinstance(subject, str) else list(subject.by_operator))
    rerun = partial(_rerun_advice, _spelling(backend, subject), isinstance(subject, str), options)
    return run(subject, request._replace(targets=targets), options, rerun)


def run(
    subject: str | Functions, request: Request, options: Options, rerun: Callable[[str], str]
) -> Results:
    """`rerun` says how to run a case line again."""
    known = _known_files(options)
    axes = [f"{key}={_axis_text(values)}" for key, values in (request.overrides or {}).items()]
    suites = [request.suites] if isinstance(request.suites, str) else request.suites
    profile = options.get("profile", "standard")
    fuzz = options.get("fuzz", 0), options.get("fuzz_seed", 0)
    results: list[Result] = []

    def collect(fields: dict[str, Any]) -> None:
        worst = tuple(Element(**element) for element in fields.pop("worst"))
        results.append(Result(**fields, worst=worst, _rerun=rerun))

    database, title = os.fsencode(options.get("db", "")), os.fsencode(" ".join(request.targets))
    spec = os.fsencode(subject) if isinstance(subject, str) else b""
    definitions = _definitions_for(request.targets)
    # The file lasts for the whole run: a worker that replaces a crashed one reads it again.
    with tempfile.TemporaryDirectory(prefix="opsweep-") as folder:
        path = Path(folder, "functions.pickle")
        registry = catalog.registry_of(definitions, {"pickle": str(path)})
        targets = list(map(os.fsencode, request.targets))
        plan = _core.Plan.make(targets, suites, axes, options.get("max_elements", 0), registry)
        if options.get("isolate", True):
            _hand_over(subject, definitions, path)
        pool = partial(_pool, subject, request.device, path, registry, options)
        runner = (
            _core.Runner.workers(pool())
            if options.get("isolate", True)
            else _runner_in_process(subject, request.device, registry, options)
        )
        most = 0 if request.is_detailed else options.get("experiments", _core.USUAL_EXPERIMENTS)
        causes, notes, coverage, unjudged, trouble = _core.run_plan(
            plan,
            runner,
            profile,
            request.is_detailed,
            database,
            title,
            spec,
            known,
            *fuzz,
            most,
            collect,
        )
        failures = [each for each in results if each.status == "fail"]
        script = ""
        if "script" in options and failures:
            script = _write_script(failures, pool(), profile, options["script"])
    if trouble:
        warnings.warn(f"experiments ended early: {trouble}", stacklevel=4)
    for note, is_stale in notes:
        if is_stale:
            warnings.warn(note, stacklevel=4)
    return Results(
        tuple(results),
        tuple(Cause(**fields) for fields in causes),
        tuple(note for note, _ in notes),
        tuple(coverage),
        tuple(unjudged),
        script,
    )


def _known_files(options: Options) -> list[bytes]:
    known = options.get("known", ())
    paths = [known] if isinstance(known, str | os.PathLike) else known
    if not isinstance(paths, Sequence) or not all(isinstance(f, str | os.PathLike) for f in paths):
        raise Error(f"known must be a file of rules, or a list of them, not {known!r}")
    return [os.fsencode(path) for path in paths]


def check_options(options: Options) -> None:
    known = list(Options.__annotations__)
    for key in options.keys() - known:
        raise TypeError(_core.unknown_name("keyword", key, known))
    jobs, timeout = options.get("jobs", 1), options.get("timeout", 1)
    if not isinstance(jobs, int) or not 1 <= jobs <= 1024:
        raise Error(f"jobs must be 1 to 1024, not {jobs!r}")
    max_ranks = options.get("max_ranks", 1)
    if not isinstance(max_ranks, int) or not 1 <= max_ranks <= _MOST_RANKS:
        raise Error(f"max_ranks must be 1 to {_MOST_RANKS}, not {max_ranks!r}")
    experiments = options.get("experiments", 0)
    if type(experiments) is not int or not 0 <= experiments <= _core.MOST_EXPERIMENTS:
        raise Error(f"experiments must be 0 to {_core.MOST_EXPERIMENTS}, not {experiments!r}")
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise Error(f"timeout must be a positive number of seconds, not {timeout!r}")
    fuzz = options.get("fuzz", 0)
    if not isinstance(fuzz, int | float) or not 0 <= fuzz < math.inf:
        raise Error(f"fuzz must be a number of seconds, not {fuzz!r}")
    for name, least in (("max_elements", 1), ("fuzz_seed", 0)):
        number = options.get(name, least)
        if not isinstance(number, int) or not least <= number < 1 << 63:
            raise Error(f"{name} must be a whole number from {least}, not {number!r}")
    if not isinstance(options.get("script", ""), str | os.PathLike):
        raise Error(f"script must be the name of a file, not {options['script']!r}")
    if not options.get("isolate", True) and (jobs > 1 or "timeout" in options):
        raise Error("jobs and timeout need worker processes, which isolate=False turns off")
    if not options.get("isolate", True) and "script" in options:
        raise Error("script needs worker processes, which isolate=False turns off")


def _resolve(backend: Backend, targets: list[str], options: Options) -> str | Functions:
    """The value of --backend, or the user's functions."""
    settings: dict[str, Any] = {k: v for k, v in options.items() if k in Functions.SETTINGS}
    if isinstance(backend, str | os.PathLike):
        for key in settings.keys() - {"arithmetic"}:
            raise Error(f"{key}= is for functions; the backend {backend} declares its own")
        return os.fspath(backend)
    if isinstance(backend, ModuleType):
        return Functions.of_module(backend.__name__, backend, overrides=settings)
    by_operator: dict[str, Any]
    if isinstance(backend, Mapping):
        by_operator = dict(backend)
    elif callable(backend):
        by_operator = {_operator_of(backend, targets): backend}
    elif isinstance(backend, Sequence):
        by_operator = {_operator_of(function, []): function for function in backend}
        if len(by_operator) < len(backend):
            raise Error("two of the functions have the same name; sweep them one at a time")
    else:
        raise Error(f"a backend is a name, a file or functions, not {type(backend).__name__}")
    names = [_name_of(function) for function in by_operator.values()]
    return Functions(names[0] if len(names) == 1 else "functions", by_operator, **settings)


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", "function"))


def _operator_of(function: object, targets: list[str]) -> str:
    """The one operator that the targets name, or else the function's own name."""
    named = {word for target in targets for word in target.lower().split()[:1]}
    for candidate in (*(named if len(named) == 1 else ()), _name_of(function)):
        if candidate in catalog.signatures():
            return candidate
    unknown = _core.unknown_name("operator", _name_of(function), list(catalog.signatures()))
    raise Error(f'{unknown}. To say which it is, pass a dict such as {{"elu_bw": function}}')


def _definitions_for(targets: Sequence[str]) -> list[catalog.Definition]:
    """Those of this process that the targets may name. A sweep file may name any."""
    patterns = [
        "*" if target.endswith(".toml") else "".join(target.lower().split()[:1])
        for target in targets
    ]
    return [
        each
        for name, each in catalog.defined.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    ]


def _hand_over(subject: str | Functions, definitions: list[catalog.Definition], path: Path) -> None:
    if isinstance(subject, Functions):
        own = [catalog.defined[op] for op in subject.by_operator if op in catalog.defined]
        _handover.save(subject, [*definitions, *own], path)
    elif definitions:
        references = {each.name: each.run_reference for each in definitions}
        _handover.save(Functions("the operators", references, "torch"), definitions, path)


def _declared_arithmetic(options: Options) -> list[str]:
    given = options.get("arithmetic", ())
    return _core.arithmetic_names([given] if isinstance(given, str) else list(given))


def _pool(
    subject: str | Functions, device: str, path: Path, registry: _core.Registry, options: Options
) -> _core.Pool:
    """Workers find the functions at `path`."""
    spec = subject if isinstance(subject, str) else f"{path}:{device}".removesuffix(":")
    timeout = options.get("timeout", _DEFAULT_TIMEOUT_SECONDS)
    jobs, max_ranks = options.get("jobs", 0), options.get("max_ranks", 0)
    declared = _declared_arithmetic(options)
    return _core.Pool.make(
        os.fsencode(spec), worker_command(), jobs, timeout, max_ranks, registry, declared
    )


def _runner_in_process(
    subject: str | Functions, device: str, registry: _core.Registry, options: Options
) -> _core.Runner:
    declared = _declared_arithmetic(options)
    if isinstance(subject, str):
        return _core.Runner.in_process(os.fsencode(subject), open_backend, registry, declared)
    return _core.Runner.of_adapter(subject.open(device), registry, declared)


def _write_script(failures: list[Result], pool: _core.Pool, profile: str, path: PathOrName) -> str:
    """Says what became of it. A script that cannot be written must not cost the results."""
    # Every script can show a wrong element.
    failure = min(failures, key=lambda each: each.kind not in ("value", "range", "special"))
    try:
        _core.shrink_to_script(failure.case, pool, profile, os.fsencode(path))
    except Error as error:
        return f"No script: {error}"
    return f"Wrote {os.fspath(path)}, and saw it fail."


def _path_text(target: PathOrName) -> str:
    if not isinstance(target, str | os.PathLike):
        raise Error(f"a target is an operator, a sweep file or a case line, not {target!r}")
    return os.fspath(target)


def _axis_text(values: object) -> str:
    """A tuple of integers is one value, such as a shape; any other collection holds several."""
    if isinstance(values, tuple) and _is_shape(values):
        return format_shape(values)
    if isinstance(values, Iterable) and not isinstance(values, str):
        return ",".join(map(_value_text, values))
    return str(values)


def _value_text(value: object) -> str:
    """A list within the axis is one value too, as in a sweep file."""
    if isinstance(value, list | tuple) and not (isinstance(value, tuple) and _is_shape(value)):
        return f"[{','.join(_value_text(list(v) if isinstance(v, tuple) else v) for v in value)}]"
    return _axis_text(value)


def _is_shape(values: tuple[object, ...]) -> bool:
    return all(isinstance(each, int) for each in values)


def _spelling(backend: Backend, subject: str | Functions) -> str:
    """How the user would write the backend again."""
    if isinstance(subject, str):
        return subject
    return subject.name if subject.name.isidentifier() and callable(backend) else "backend"


def _rerun_advice(backend: str, is_named: bool, options: Options, case: str) -> str:
    if is_named:
        profile = ["--profile", options["profile"]] if "profile" in options else []
        return shlex.join(["opsweep", "check", case, "--backend", backend, *profile])
    kept = {"profile", "timeout", "max_ranks", *Functions.SETTINGS} - {"version"}
    keywords = "".join(f", {key}={value!r}" for key, value in options.items() if key in kept)
    return f"opsweep.check({case!r}, {backend}{keywords})"
