"""The docstrings of opsweep.ops, from ops.rst, which `make docs` writes with `opsweep support`."""

import functools
import re
from importlib import resources

from opsweep import _core


@functools.cache
def _references() -> dict[str, list[str]]:
    """By operator: the notes on its operands, what it was measured on, and its support table."""
    text = resources.files("opsweep").joinpath("ops.rst").read_text(encoding="utf-8")
    preface, *sections = re.split(r"^.+\n-+\n", text, flags=re.MULTILINE)
    method = preface.strip().rpartition("\n\n")[2]
    references = {}
    for section in sections:
        entries, _, table = section.strip().rpartition("\n\n")
        for name, notes in re.findall(r"^``(\w+)\(.*\n*((?:- .*\n?)*)", entries, re.MULTILINE):
            references[name] = [*filter(None, [notes.strip()]), method, table]
    return references


def docstring(signature: _core.Signature) -> str:
    summary = f"Returns {', '.join(each.name for each in signature.outputs)}: {signature.summary}."
    # An operator that is being written has no reference yet.
    return "\n\n".join([summary, *_references().get(signature.name, [])])
