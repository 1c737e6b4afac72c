"""The problems of KernelBench, FlashInfer-Bench and SOL-ExecBench as operators, and their solutions
as backends. Importing this needs no PyTorch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opsweep._core import Error
from opsweep._graph.verify_result import require_torch
from opsweep._operators import catalog
from opsweep._problems.files import read_bytes

if TYPE_CHECKING:
    from opsweep._backends.adapter import Adapter
    from opsweep._problems.problem import Problem

_KERNELBENCH = re.compile(
    rb"^(?:\xef\xbb\xbf)?(?:class Model(?:New)?\b|def get_(?:init_)?inputs\b|Model(?:New)? *=)",
    re.MULTILINE,
)
_DECLARES_OPERATORS = re.compile(rb"^\s*@(?:\w+\.)?operator\(|opsweep\.operator\(", re.MULTILINE)


def is_problem(file: Path) -> bool:
    """Also true of a solution, so that swapped files get a fitting message."""
    if file.suffix != ".py":
        return file.suffix in (".json", ".jsonl")
    text = read_bytes(file)
    return bool(_KERNELBENCH.search(text)) and not _DECLARES_OPERATORS.search(text)


def fitted(file: Path, overrides: Sequence[str], max_elements: int) -> list[str]:
    """Adds the sizes that --max-elements leads to, so that no worker has to search for them."""
    from opsweep._problems.sizes import spell

    chosen = _read(file, overrides).fit(max_elements)
    return [*overrides, *(f"{key}={spell(value)}" for key, value in chosen.items())]


def operator_of(file: Path, overrides: Sequence[str]) -> catalog.Definition:
    problem = _read(file, overrides)
    from opsweep._problems.as_operator import ProblemOperator

    return ProblemOperator(problem)


def _read(file: Path, overrides: Sequence[str]) -> Problem:
    require_torch("a benchmark's problem")
    if file.suffix == ".py":
        from opsweep._problems.kernelbench import KernelBenchProblem

        return KernelBenchProblem(file, overrides)
    from opsweep._problems.definition import DefinitionProblem

    return DefinitionProblem(file, overrides)


def is_solution(file: Path) -> bool:
    """A problem can also have an ordinary backend, with a function of the operator's name."""
    if file.suffix != ".py":
        return file.suffix == ".json"
    if problems := [name for name, each in catalog.defined.items() if hasattr(each, "problem")]:
        words = set(re.findall(r"\w+", read_bytes(file).decode(errors="replace")))
        return "ModelNew" in words or words.isdisjoint(problems)
    return False


def open_solution(file: Path, device: str) -> Adapter:
    require_torch("a benchmark's solution")
    from opsweep._problems import kernelbench_solution, solution
    from opsweep._problems.as_backend import adapter_of, usual_device
    from opsweep._problems.as_operator import ProblemOperator

    operators = [each for each in catalog.defined.values() if isinstance(each, ProblemOperator)]
    if len(operators) != 1:
        raise Error(f"{file} is a solution, so --ops must name its problem, and no other")
    load = kernelbench_solution.load if file.suffix == ".py" else solution.load
    return adapter_of(file, operators[0], device or usual_device(), load)
