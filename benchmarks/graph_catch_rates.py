"""Counts the false alarms and catches of `verify_result` and of three criteria in common use.

Needs PyTorch, and JAX unless --no-jax is given. Prints Markdown.

allclose and assert_close compare with the float64 reference, rounded to the result's dtype.
Flash-attention's rule allows each output twice the largest error of eager PyTorch.
A pair of fault and dtype is caught if it fails on any input. "On clean inputs" counts only those
on which the criterion passes every sound kernel, since failing them all catches every fault.
"""

import argparse
import importlib
import importlib.util
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

sys.path.append(str(Path(__file__).parents[1] / "tests" / "peers"))
cases, graphs, inputs = (
    importlib.import_module(f"graph_set.{name}") for name in ("cases", "graph", "inputs")
)
PROFILES = ("standard", "strict")


@dataclass(frozen=True)
class Trial:
    """One criterion's verdict on one result."""

    # "sound", "fault", "peer fault", or "declared" and "undeclared" for special arithmetic.
    role: str
    graph: str
    kernel: str
    dtype: str
    values: str
    criterion: str
    status: str
    reason: str

    @property
    def pair(self) -> tuple[str, str, str]:
        return self.graph, self.kernel, self.dtype

    @property
    def case(self) -> tuple[str, str, str]:
        return self.graph, self.dtype, self.values


def allclose(got: Any, truth: Any, eager: Any) -> bool:
    return bool(torch.allclose(got, truth.to(got.dtype), atol=1e-2, rtol=1e-2))


def assert_close(got: Any, truth: Any, eager: Any) -> bool:
    try:
        torch.testing.assert_close(got, truth.to(got.dtype))
    except AssertionError:
        return False
    return True


def twice_eager(got: Any, truth: Any, eager: Any) -> bool:
    return bool((got - truth).abs().max() <= 2 * (eager - truth).abs().max())


PEERS: dict[str, Callable[[Any, Any, Any], bool]] = {
    "allclose": allclose,
    "assert_close": assert_close,
    "2 x eager": twice_eager,
}


def judge(
    criterion: str, case: Any, eager: Any, result: Any, arithmetic: Sequence[str]
) -> tuple[str, str]:
    outputs = graphs.as_tuple(result)
    if criterion in PEERS:
        triples = zip(outputs, case.truth, graphs.as_tuple(eager), strict=True)
        return "pass" if all(itertools.starmap(PEERS[criterion], triples)) else "fail", ""
    graph = case.graph
    verify_result = importlib.import_module("opsweep").verify_result
    try:
        verdict = verify_result(
            outputs if len(outputs) > 1 else outputs[0],
            [graph.reference, *graph.alternatives] if graph.alternatives else graph.reference,
            case.args,
            profile=criterion,
            arithmetic=arithmetic,
            raise_exception=False,
        )
    except Exception as error:
        # One graph that cannot be judged should not cost the figures of the others.
        return "error", f"{type(error).__name__}: {error}"
    return verdict.status, verdict.reason or ""


def candidates(
    case: Any, kernels: Sequence[Any], criteria: Sequence[str]
) -> Iterator[tuple[str, str, Any, Sequence[str], Sequence[str]]]:
    """Yields each result's role, name and value, its arithmetic, and the criteria that apply."""
    # In f32 the profiles agree on what a sound kernel may do.
    in_f32 = case.dtype == torch.float32
    for kernel in kernels:
        result = kernel.function(*case.args)
        apply = [each for each in criteria if each != "strict" or kernel.strict or in_f32]
        if kernel.arithmetic:
            profiles = [each for each in apply if each in PROFILES]
            yield "declared", kernel.name, result, kernel.arithmetic, profiles
            yield "undeclared", kernel.name, result, (), apply
        else:
            yield "sound", kernel.name, result, (), apply
    for fault, result in case.faulty_results().items():
        yield "fault", fault, result, (), criteria


def run(
    graph: Any, jax_form: Any, criteria: Sequence[str], options: argparse.Namespace
) -> tuple[list[Trial], int]:
    """Returns a graph's trials, and the number of its cases that overflow and are skipped."""
    trials, skipped = [], 0
    for name in options.dtype or graphs.DTYPES:
        dtype = graphs.DTYPES[name]
        kernels = cases.sound_kernels(graph, dtype, compiled=options.compile, jax_form=jax_form)
        for size, family in itertools.product(graph.sizes, options.family or inputs.FAMILIES):
            case = cases.Case.draw(graph, size, family, dtype, options.seed)
            if case.overflows:
                skipped += 1
                continue
            eager, values = graph.reference(*case.args), f"{'x'.join(map(str, size))} {family}"
            for role, kernel, result, arithmetic, apply in candidates(case, kernels, criteria):
                for criterion in apply:
                    verdict = judge(criterion, case, eager, result, arithmetic)
                    trials.append(
                        Trial(role, graph.name, kernel, name, values, criterion, *verdict)
                    )
    return trials, skipped


def select(trials: Iterable[Trial], role: str, *statuses: str) -> list[Trial]:
    return [t for t in trials if t.role == role and (not statuses or t.status in statuses)]


def pairs(trials: Iterable[Trial]) -> set[tuple[str, str, str]]:
    return {trial.pair for trial in trials}


def summarize(trials: Sequence[Trial]) -> dict[str, str]:
    """One criterion's column of the table."""

    def count(role: str, *statuses: str) -> str:
        return f"{len(select(trials, role, *statuses))} / {len(select(trials, role))}"

    def share(catches: Iterable[Trial], dtype: str = "") -> str:
        caught, planted = (
            len(pairs(t for t in group if dtype in ("", t.dtype)))
            for group in (catches, select(trials, "fault"))
        )
        return f"{caught} / {planted} ({caught / planted:.1%})" if planted else ""

    catches = select(trials, "fault", "fail")
    unclean = {t.case for t in select(trials, "sound") if t.status != "pass"}
    return {
        "False alarms": count("sound", "fail"),
        "Inconclusive, on sound kernels": count("sound", "inconclusive"),
        "Faults caught": share(catches),
        **{f"Caught in {dtype}": share(catches, dtype) for dtype in graphs.DTYPES},
        "Caught on clean inputs": share([t for t in catches if t.case not in unclean]),
        "Failures of peers' confirmed faults": count("peer fault", "fail"),
        "Special arithmetic, declared: false alarms": count("declared", "fail"),
        "Special arithmetic, declared: inconclusive": count("declared", "inconclusive"),
        "Special arithmetic, undeclared: failures": count("undeclared", "fail"),
        "Errors": str(sum(trial.status == "error" for trial in trials)),
    }


def print_list(title: str, trials: Iterable[Trial], with_inputs: bool = True) -> None:
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.pair].append(trial)
    if grouped:
        print(f"\n### {title}\n")
    for (graph, kernel, dtype), group in grouped.items():
        line = f"- {graph}, {kernel}, {dtype}"
        if with_inputs:
            line += ": " + "; ".join(trial.values for trial in group)
            line += f" ({group[0].reason.splitlines()[0]})" if group[0].reason else ""
        print(line)


def report(trials: Sequence[Trial], criteria: Sequence[str]) -> None:
    columns = {name: [t for t in trials if t.criterion == name] for name in criteria}
    summaries = [summarize(column) for column in columns.values()]
    print("| |", " | ".join(criteria), "|\n|---|" + "---|" * len(criteria))
    for row in summaries[0]:
        print(f"| {row} |", " | ".join(summary[row] for summary in summaries), "|")
    for name, own in columns.items():
        print(f"\n## {name}")
        print_list("Errors", (trial for trial in own if trial.status == "error"))
        print_list("False alarms", select(own, "sound", "fail"))
        print_list("False alarms with declared arithmetic", select(own, "declared", "fail"))
        print_list("Failures of peers' confirmed faults", select(own, "peer fault", "fail"))
        print_list("Inconclusive", select(own, "sound", "inconclusive"))
        caught = pairs(select(own, "fault", "fail"))
        print_list("Misses", (t for t in select(own, "fault") if t.pair not in caught), False)


def set_apart(trials: Iterable[Trial], peer_faults: Sequence[Any]) -> list[Trial]:
    known = {
        (graph, kernel, name)
        for graph, kernel, dtypes, _ in peer_faults
        for name, dtype in graphs.DTYPES.items()
        if dtype in dtypes
    }
    return [replace(t, role="peer fault") if t.pair in known else t for t in trials]


def optional(module: str, name: str) -> Any:
    found = importlib.util.find_spec(module)
    return getattr(importlib.import_module(module), name) if found else ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", default="graph_set", metavar="PACKAGE", help="in tests/peers")
    parser.add_argument("--graph", action="append", metavar="NAME", help="only this; repeatable")
    parser.add_argument("--dtype", action="append", choices=list(graphs.DTYPES))
    parser.add_argument("--family", action="append", choices=list(inputs.FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-compile", dest="compile", action="store_false")
    parser.add_argument("--no-jax", dest="jax", action="store_false")
    parser.add_argument("--peers-only", action="store_true", help="leave verify_result out")
    options = parser.parse_args()

    known = {graph.name: graph for graph in importlib.import_module(options.set).GRAPHS}
    if unknown := set(options.graph or ()) - set(known):
        parser.error(f"no graph {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    chosen = [known[name] for name in options.graph or known]
    forms = dict(optional(f"{options.set}.jax_forms", "FORMS")) if options.jax else {}
    peer_faults = optional(f"{options.set}.peer_faults", "PEER_FAULTS")
    criteria = [*(() if options.peers_only else PROFILES), *PEERS]
    # PyTorch's order of summation depends on the number of threads.
    torch.set_num_threads(1)

    trials: list[Trial] = []
    skipped = 0
    for graph in chosen:
        print(graph.name, file=sys.stderr)
        new, overflows = run(graph, forms.get(graph.name), criteria, options)
        trials, skipped = trials + set_apart(new, peer_faults), skipped + overflows
    faults = {trial.pair[:2] for trial in select(trials, "fault")}
    print(
        f"{len(chosen)} graphs, {len(faults)} faults and {len({t.case for t in trials})} inputs, "
        f"with PyTorch {torch.__version__}. {skipped} more inputs overflow an intermediate.\n"
    )
    report(trials, criteria)
    seen = {trial.pair[:2] for trial in select(trials, "peer fault")}
    if causes := [f"- {g}, {k}: {cause}" for g, k, _, cause in peer_faults if (g, k) in seen]:
        print("\n## Confirmed faults of peers\n", *causes, sep="\n")


if __name__ == "__main__":
    main()
