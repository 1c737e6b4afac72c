"""A problem's sizes, as the attributes of a case line and the texts of --set spell them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from opsweep._core import Error

Size: TypeAlias = int | tuple[int, ...]
Sizes: TypeAlias = Mapping[str, Size]

_MOST_NAME_LENGTH = 100


def as_size(value: object) -> Size | None:
    numbers = value if type(value) in (tuple, list) else (value,)
    assert isinstance(numbers, tuple | list)
    if not numbers or not all(type(each) is int and abs(each) < 2**53 for each in numbers):
        return None
    return value if isinstance(value, int) else tuple(numbers)


def numbers_of(size: Size) -> tuple[int, ...]:
    return size if isinstance(size, tuple) else (size,)


def spell(size: Size) -> str:
    return "x".join(map(str, numbers_of(size)))


def operator_name(text: str) -> str:
    """ "23_Softmax" gives softmax_23, which no built-in operator is named."""
    words = re.findall(r"[a-z0-9]+", text.lower()[:_MOST_NAME_LENGTH])
    if len(words) > 1 and words[0].isdigit():
        words = [*words[1:], words[0]]
    name = "_".join(words)
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"problem_{name}"


def keys_of(names: Iterable[str]) -> dict[str, str]:
    """For each name, a distinct key in lower case."""
    keys: dict[str, str] = {}
    for name in names:
        key = re.sub(r"[^a-z0-9_]", "_", name.lower())
        key = key if key[:1].isalpha() else f"n{key}"
        while key in ("op", "case", "dtype", *keys.values()):
            key += "_"
        keys[name] = key
    return keys


def declaration(key: str, size: Size, has_default: bool = True) -> dict[str, Any]:
    kind = "integer" if min(numbers_of(size)) < 0 else "size"
    return {
        "name": key,
        "type": f"{kind}s" if isinstance(size, tuple) else kind,
        "default": spell(size) if has_default else "",
    }


def first_values(overrides: Sequence[str]) -> dict[str, str]:
    """The engine sweeps all values of a key, and refuses unknown keys. The first is the default."""
    values: dict[str, str] = {}
    for text in overrides:
        key, _, rest = text.partition("=")
        first = re.match(r"\s*[\[(][^\])]*[\])]|[^,]*", rest)
        values.setdefault(key.strip().lower(), first[0].strip() if first else "")
    return values


def given_sizes(overrides: Sequence[str], declared: Sizes) -> dict[str, Size]:
    given: dict[str, Size] = {}
    for key, text in first_values(overrides).items():
        if key not in declared:
            continue
        is_list = isinstance(declared[key], tuple)
        parts = re.split(r"[x,]", text.strip("[](), ")) if is_list else [text]
        if not all(re.fullmatch(r"\s*[-+]?[0-9]{1,15}\s*", part) for part in parts):
            kind = f"a list such as {spell(declared[key])}" if is_list else "a whole number"
            raise Error(f"--set: {key} is {kind}, not '{text}'")
        given[key] = tuple(map(int, parts)) if is_list else int(text)
    return given
