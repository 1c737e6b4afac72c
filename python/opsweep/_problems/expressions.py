"""The expressions of a definition: those of its computed axes, and its constraints."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

import torch

from opsweep._problems.files import Json

_FUNCTIONS: dict[str, Any] = {
    "torch": torch,
    **{each.__name__: each for each in (abs, all, any, int, len, max, min, range, sum)},
}


class Expression:
    def __init__(self, source: Json) -> None:
        self.source, self.text = source, source.as_a(str).strip()
        try:
            tree = ast.parse(self.text, mode="eval")
        except (SyntaxError, ValueError):
            source.refuse(f"is not a Python expression: {self.text}")
        names = [each for each in ast.walk(tree) if isinstance(each, ast.Name)]
        bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        self.names = {each.id for each in names} - bound - _FUNCTIONS.keys()
        self._code = compile(tree, source.path, "eval")

    def reads_values_of(self, name: str) -> bool:
        pattern = rf"\b{re.escape(name)}\b(?!\.(?:shape|size|numel|dim|ndim)\b)"
        return name in self.names and bool(re.search(pattern, self.text))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return eval(self._code, {**_FUNCTIONS, **values})

    def holds(self, values: Mapping[str, Any]) -> bool:
        result = self.evaluate(values)
        return bool(result.all() if isinstance(result, torch.Tensor) else result)
