"""What sweep() and check() return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median

_FAILURES_SHOWN = 3
_CAUSES_SHOWN = 3
_OUTPUT_LINES_SHOWN = 8


@dataclass(frozen=True)
class Element:
    """One element of one output."""

    output: str
    index: tuple[int, ...]
    inputs: dict[str, float]
    got: float
    expected: float
    bound: float
    fault: str | None
    """The kind of failure, if the element is wrong."""
    rank: int | None = None
    """For a collective, the rank whose output holds it."""


@dataclass(frozen=True, repr=False)
class Result:
    """What became of one case. It is true only if the case passed, or failed as a rule says."""

    case: str
    status: str
    kind: str | None
    reason: str
    rule: str | None
    """The rule of known failures that set the status, as FILE:LINE."""
    output: str
    """For a failure, its traceback and the end of what the backend printed."""
    elements: int
    wrong: int
    worst: tuple[Element, ...]
    _rerun: Callable[[str], str] = field(compare=False)
    skipped: int = 0
    """How many elements could not be judged."""
    findings: tuple[str, ...] = ()
    """For a failure: where the wrong elements lie, and what the kernel may have done instead."""
    resolution: float | None = None
    """Against a PyTorch reference: the least error of scale that would have failed."""
    passes_strict: bool | None = None
    """For such a pass under the standard profile."""
    arithmetic: tuple[str, ...] = ()
    """What its bounds allowed for."""
    _sharpness: str = field(default="", compare=False)

    @property
    def op(self) -> str:
        return self.case.partition(" ")[0]

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "fixed", "known")

    def assert_passed(self) -> None:
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(
                "\n".join([*_describe([self]), f"Rerun: {self._rerun(self.case)}"])
            )

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        reason = f": {self.reason or self._sharpness}".removesuffix(": ")
        return f"<{self.kind or self.status}: {self.case}{reason}>"


@dataclass(frozen=True)
class Cause:
    """Failures that belong together, as `opsweep explain` finds them."""

    when: str
    """The condition that sets them apart, or "no condition fits"."""
    count: int
    example: str
    fit: str
    """One of "exact", "partial", "tentative" and "none"."""
    confirmed: bool
    """Whether experiments failed to refute the condition. Otherwise it only fits the run."""
    headline: str = field(repr=False)
    remarks: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.remarks])


@dataclass(frozen=True, repr=False)
class Results:
    """The outcome of a sweep. It is true only if no case failed and nothing is unjudged."""

    cases: tuple[Result, ...]
    causes: tuple[Cause, ...] = ()
    """Of the failures, the largest first."""
    rule_notes: tuple[str, ...] = ()
    """What the sweep showed about the rules of known failures."""
    coverage: tuple[str, ...] = ()
    """Lines that say how many cases were judged, and why the others were not."""
    unjudged: tuple[str, ...] = ()
    """A sentence for each operator that should have been judged, and was not."""
    script_note: str = ""
    """What became of the script that was asked for, if a case failed."""

    @property
    def counts(self) -> Counter[str]:
        """By status."""
        return Counter(result.status for result in self.cases)

    @property
    def kinds(self) -> Counter[str]:
        """Failures by kind."""
        return Counter(result.kind for result in self.failures if result.kind)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.cases if result.status == "fail"]

    @property
    def passed(self) -> bool:
        return not self.failures and not self.unjudged

    def assert_passed(self) -> None:
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(repr(self))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        counts = f"{len(self.cases)} cases: {_tally(self.counts) or 'none'}"
        unjudged = [f"Unjudged: {text}" for text in self.unjudged]
        if failures := self.failures:
            shown = _varied(failures)
            rerun = f"Rerun one: {shown[0]._rerun(shown[0].case)}"
            headline = f"{len(failures)} failed ({_tally(self.kinds)}) of {counts}"
            causes = [_summary(cause) for cause in self.causes[:_CAUSES_SHOWN]]
            script = [self.script_note] if self.script_note else []
            return "\n".join([headline, *causes, *_describe(shown), *unjudged, *script, rerun])
        headline = counts if any(self.cases) else f"No case ran to a verdict. {counts}"
        is_whole = all(self.cases)
        lines = [*unjudged, *(() if is_whole else self.coverage), *self._sharpness()]
        return "\n".join([headline, *lines])

    def _sharpness(self) -> list[str]:
        judged = [each for each in self.cases if each and each.resolution is not None]
        if not judged:
            return []
        finest, usual = (pick(each.resolution or 0 for each in judged) for pick in (min, median))
        text = f"Resolution: {100 * usual:.2g}% in the median case, {100 * finest:.2g}% at best."
        if strict := [each.passes_strict for each in judged if each.passes_strict is not None]:
            share = "All" if all(strict) else f"{sum(strict)} of {len(strict)}"
            text += f" {share} would pass strict too."
        return [text]


def _summary(cause: Cause) -> str:
    standing = (
        "" if cause.fit == "none" else " (confirmed)" if cause.confirmed else " (not confirmed)"
    )
    return f"Cause: {cause.headline}{standing}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def _varied(failures: list[Result]) -> list[Result]:
    """The first few, preferring those whose operator and kind have not been shown."""
    firsts = {(result.op, result.kind): result for result in reversed(failures)}
    ordered = sorted(failures, key=lambda result: firsts[result.op, result.kind] is not result)
    return ordered[:_FAILURES_SHOWN]


def _describe(results: Iterable[Result]) -> list[str]:
    """Only the first result's output is shown: the others' is usually the same."""
    lines = []
    for position, result in enumerate(results):
        lines += [f"  {result.case}", f"    {result.kind or result.status}: {result.reason}"]
        if position == 0:
            lines += [f"    {finding}" for finding in result.findings]
            lines += [f"    | {line}" for line in result.output.splitlines()[-_OUTPUT_LINES_SHOWN:]]
    return lines
