"""Runs a Python file one statement at a time, so that a size can be replaced before it is used."""

from __future__ import annotations
import __future__

import ast
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from opsweep._core import Error
from opsweep._problems.files import read_bytes
from opsweep._problems.sizes import Size, as_size


class Statement(NamedTuple):
    code: CodeType
    assigned: list[str]
    read: set[str]
    is_import: bool


class Script:
    def __init__(self, file: Path) -> None:
        self.file = file.absolute()
        self.text = read_bytes(file)
        try:
            body = ast.parse(self.text, self.file).body
            whole = compile(self.text, self.file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
            raise Error(
                f"{file}{line}: this is not Python: {getattr(error, 'msg', error)}"
            ) from None
        flags = whole.co_flags & __future__.annotations.compiler_flag
        self.statements = [self._statement(node, flags) for node in body]

    def _statement(self, node: ast.stmt, flags: int) -> Statement:
        code = compile(ast.Module([node], []), self.file, "exec", flags, dont_inherit=True)
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        inner = [] if is_definition else list(ast.walk(node))
        names = [each for each in inner if isinstance(each, ast.Name)]
        return Statement(
            code,
            [each.id for each in names if isinstance(each.ctx, ast.Store)],
            {each.id for each in names if isinstance(each.ctx, ast.Load)},
            any(isinstance(each, ast.Import | ast.ImportFrom) for each in inner),
        )

    def run(
        self,
        role: str,
        adjust: Callable[[str, Size], Size],
        context: Callable[[], AbstractContextManager[Any]] = nullcontext,
        inherited: dict[str, Any] | None = None,
    ) -> ModuleType:
        """`adjust` gets each size as it is assigned, and gives its value. Imports run outside
        `context`, since a library keeps the tensors that it makes."""
        stem = re.sub(r"\W", "_", self.file.stem)
        module = ModuleType(f"_opsweep_{role}_{stem}")
        found = vars(module)
        found.update((k, v) for k, v in (inherited or {}).items() if not k.startswith("__"))
        module.__file__ = str(self.file)
        # Triton and dataclasses look a module up by its name.
        sys.modules[module.__name__] = module
        if str(self.file.parent) not in sys.path:
            sys.path.append(str(self.file.parent))
        for statement in self.statements:
            with nullcontext() if statement.is_import else context():
                exec(statement.code, found)
            for name in statement.assigned:
                if (size := as_size(found.get(name))) is not None:
                    assign(found, name, adjust(name, size))
        return module


def assign(namespace: dict[str, Any], name: str, size: Size) -> None:
    """A list stays a list."""
    is_list = isinstance(namespace.get(name), list) and isinstance(size, tuple)
    namespace[name] = list(size) if is_list else size  # type: ignore[arg-type]
