"""What TT-NN's exceptions mean. Importing this does not import it."""

from __future__ import annotations

import re
from collections.abc import Collection

# Messages from TT-NN's allocator, and from its check of a program's circular buffers.
_NO_ROOM = re.compile(r"Out of Memory|clash with L1 buffers|beyond max L1 size")
_TABLE_CELL = re.compile(r"^\s*(?:\* )?- (.*)", re.MULTILINE)
_TABLE_WORDS = {
    "f32": "FLOAT32",
    "bf16": "BFLOAT16",
    "bfp8": "BFLOAT8_B",
    "bfp4": "BFLOAT4_B",
    "tile": "TILE",
    "row_major": "ROW[_ ]MAJOR",
}


def reason(error: Exception) -> str:
    """The first line of the message, without the source location, "info:" and the backtrace."""
    head, _, info = str(error).partition("\nbacktrace:")[0].partition("\ninfo:\n")
    return (info.strip() or head.strip() or type(error).__name__).partition("\n")[0]


def lacks_memory(error: Exception) -> bool:
    return _NO_ROOM.search(str(error)) is not None


def is_failed_check(error: Exception) -> bool:
    """TT-NN checks arguments with TT_FATAL. It has no exception of its own for a refusal."""
    return str(error).startswith("TT_FATAL")


def is_documented(docstring: str | None, names: Collection[str]) -> bool:
    """Whether the table of dtypes and layouts in a function's docstring lists all of `names`, which
    are spelt as in a case. Without a table, bf16 and tile are assumed, which nearly every function
    takes."""
    table = (docstring or "").partition("list-table::")[2]
    cells = " ".join(_TABLE_CELL.findall(table)) or "BFLOAT16 TILE"
    return all(re.search(rf"\b{_TABLE_WORDS[name]}\b", cells) for name in names)
