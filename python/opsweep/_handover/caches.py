"""The results that a function under `functools.cache` or `lru_cache` remembers.

They may date from other settings than the present ones, so a worker must not compute them anew.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any

Arguments = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]
"""By position, and by keyword."""

_CACHED = type(lru_cache(len))


def remembered_by(function: Any) -> Iterator[tuple[Arguments, object]]:
    if not isinstance(function, _CACHED):
        return
    # No public attribute leads to the cache. Any results that are dicts are listed before it.
    held = [each for each in gc.get_referents(function) if type(each) is dict]
    cache = [each for each in held if each is not vars(function)][-1]
    for key in list(cache):
        positional, named = _arguments_in(key, function.cache_parameters()["typed"])
        yield (positional, named), function(*positional, **dict(named))


def remembering(function: Any, results: dict[Arguments, object]) -> Callable[..., object]:
    """The cached function anew, with these results in its cache."""

    @wraps(function.__wrapped__)
    def recall(*positional: object, **named: object) -> object:
        arguments = (positional, tuple(named.items()))
        if arguments in results:
            return results.pop(arguments)
        return function.__wrapped__(*positional, **named)

    primed: Callable[..., object] = lru_cache(**function.cache_parameters())(recall)
    for positional, named in list(results):
        primed(*positional, **dict(named))
    return primed


def _arguments_in(key: object, is_typed: bool) -> Arguments:
    """A key is a lone int or str, or the arguments, a mark, names and values, and then types."""
    items = key if isinstance(key, tuple) else (key,)
    mark = next((i for i, each in enumerate(items) if type(each) is object), None)
    if mark is None:
        return items[: len(items) // 2 if is_typed else None], ()
    rest = items[mark + 1 :]
    if is_typed:
        rest = rest[: (len(rest) - mark) // 3 * 2]
    return items[:mark], tuple(zip(rest[::2], rest[1::2], strict=True))
