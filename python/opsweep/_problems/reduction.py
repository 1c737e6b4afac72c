"""Finds the sizes for --max-elements, by halving them for as long as that helps."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from opsweep._core import InvalidError
from opsweep._graph.errors import UntraceableError
from opsweep._problems.problem import Attributes, Problem
from opsweep._problems.sizes import Size, Sizes, numbers_of

# A size's key, and a position among its numbers.
Slot = tuple[str, int]
# How far the sizes are from the goal, or None if the problem refuses them.
Excess = Callable[[Sizes], float | None]

# As multiples of the limit: the largest intermediate result, and the multiplications. A product of
# two square matrices at a limit of a million fits.
_MOST_INTERMEDIATE = 4
_MOST_WORK = 1024
# Parameters that cannot shrink bring work of their own: this many uses of each element.
_MOST_USES = 64
# The steps of a recurrent network each cost time, however small they are.
_MOST_NODES = 4096
# Work alone does not take a size below this, since a variance over fewer values is ill-conditioned.
_LEAST_FOR_WORK = 4
# A batch is halved before a length of up to this many times its size: it changes the least.
_BATCH_WEIGHT = 8
_LEAST_GROUP = 4
_GROUPS = re.compile(r"groups|heads|n_head")
_WIDTHS = re.compile(r"chan|feat|hidden|emb|dim")
_VIEWS = ("input", "constant", "iota", "view", "merge")


def reduced(problem: Problem, base: Attributes, free: Sizes, limit: int) -> dict[str, Size]:
    """Those of the free sizes that change. Says so if an input stays larger than the limit."""
    try:
        search = _Search(problem, base, free, limit)
    except InvalidError:
        return {}  # Loading the problem says why.
    # Outlines are quicker than traces, and the reference usually accepts where they lead.
    sizes = search.descend(free, search.input_excess, 1)
    if search.work(sizes) is None and sizes != free:
        sizes = search.descend(free, search.accepted_input_excess, 1)
    sizes = search.descend(sizes, search.work_excess, _LEAST_FOR_WORK)

    reference = problem.outline({**base, **sizes}).reference
    count, name = max(zip((x.numel() for x in reference.tensors), reference.names, strict=True))
    if count > limit:
        print(
            f"opsweep: {name} keeps {count:,} elements, more than --max-elements, "
            "since no size that may change makes it smaller",
            file=sys.stderr,
        )
    return {key: size for key, size in sizes.items() if size != free[key]}


class _Search:
    def __init__(self, problem: Problem, base: Attributes, free: Sizes, limit: int) -> None:
        self.problem, self.base, self.free, self.limit = problem, base, free, limit
        self.names = problem.outline(base).reference.names
        self._counts, self._work = cache(self._count_elements), cache(self._measure_work)

    def _count_elements(self, *sizes: tuple[str, Size]) -> list[int] | None:
        try:
            reference = self.problem.outline({**self.base, **dict(sizes)}).reference
        except InvalidError:
            return None
        counts = [tensor.numel() for tensor in reference.tensors]
        # With fewer layers it would be another problem.
        return counts if reference.names == self.names else None

    def _measure_work(self, *sizes: tuple[str, Size]) -> tuple[int, int, int] | None:
        try:
            traced = self.problem.trace({**self.base, **dict(sizes)})
        except InvalidError:
            return None
        except UntraceableError as error:
            if "is random" in str(error) or dict(sizes) == self.free:
                raise
            return None
        if any(0 in output.shape for output in traced.outputs):
            return None
        return _work_of(json.loads(traced.graph.to_json())["nodes"])

    def work(self, sizes: Sizes) -> tuple[int, int, int] | None:
        return self._work(*sizes.items())

    def input_excess(self, sizes: Sizes) -> float | None:
        counts = self._counts(*sizes.items())
        return None if counts is None else sum(_excess(count, self.limit) for count in counts)

    def accepted_input_excess(self, sizes: Sizes) -> float | None:
        return None if self.work(sizes) is None else self.input_excess(sizes)

    def work_excess(self, sizes: Sizes) -> float | None:
        counts = self._counts(*sizes.items())
        if counts is None or (work := self.work(sizes)) is None:
            return None
        goals = (
            _MOST_INTERMEDIATE * max(self.limit, *counts),
            max(_MOST_WORK * self.limit, _MOST_USES * sum(counts)),
            _MOST_NODES,
        )
        return sum(map(_excess, work, goals))

    def descend(self, sizes: Sizes, excess_of: Excess, least: int) -> Sizes:
        excess = excess_of(sizes)
        useless: set[tuple[Slot, ...]] = set()
        while excess:
            for move in self._moves(sizes, least):
                if move in useless:
                    continue
                smaller = _halved(sizes, (*move, *_crowded_groups(sizes, move)))
                # One that shapes no input is a stride, an axis or the like.
                counts = self._counts(*smaller.items())
                shapes_input = counts is not None and counts != self._counts(*sizes.items())
                after = excess_of(smaller) if shapes_input else None
                if after is not None and after < max(excess - 0.05, 1e-9):
                    sizes, excess = smaller, after
                    break
                useless.add(move)
            else:
                break
        return sizes

    def _moves(self, sizes: Sizes, least: int) -> Iterator[tuple[Slot, ...]]:
        """The largest first. Sizes that the problem declares equal stay so, if they can."""
        now, declared = _by_slot(sizes), _by_slot(self.free)
        slots = [slot for slot, value in now.items() if value > 1 and (value + 1) // 2 >= least]
        slots.sort(key=lambda slot: -now[slot] * (_BATCH_WEIGHT if _is_batch(slot) else 1))
        for slot in slots:
            equals = tuple(sorted(each for each in slots if declared[each] == declared[slot]))
            if now[slot] > _LEAST_FOR_WORK:
                yield tuple(each for each in equals if _is_batch(each) == _is_batch(slot))
                yield equals
            yield (slot,)
        # Channels may have to stay a multiple of their groups.
        for slot in slots:
            yield from (
                (slot, each) for each in slots if each != slot and now[slot] % now[each] == 0
            )


def _crowded_groups(sizes: Sizes, move: tuple[Slot, ...]) -> list[Slot]:
    """The counts of groups that must halve too. Normalising a group of one channel gives zero."""
    now = _by_slot(sizes)
    widths = [now[slot] for slot in move if _WIDTHS.search(slot[0])]
    return [
        slot
        for slot, groups in now.items()
        if _GROUPS.search(slot[0]) and groups > 2
        if any(width % groups == 0 and width // groups < 2 * _LEAST_GROUP for width in widths)
    ]


def _is_batch(slot: Slot) -> bool:
    return "batch" in slot[0]


def _by_slot(sizes: Sizes) -> dict[Slot, int]:
    return {(key, i): n for key, size in sizes.items() for i, n in enumerate(numbers_of(size))}


def _halved(sizes: Sizes, move: tuple[Slot, ...]) -> Sizes:
    result: dict[str, Size] = {}
    for key, size in sizes.items():
        numbers = [(n + 1) // 2 if (key, i) in move else n for i, n in enumerate(numbers_of(size))]
        result[key] = tuple(numbers) if isinstance(size, tuple) else numbers[0]
    return result


def _excess(amount: int, goal: int) -> float:
    """In doublings. Anything over the goal counts enough to be worth a step."""
    return math.log2(amount / goal) + 0.1 if amount > goal else 0.0


def _work_of(nodes: list[dict[str, Any]]) -> tuple[int, int, int]:
    """The largest intermediate result, the elements visited, and the nodes that compute."""
    computed = [node for node in nodes if node["primitive"] not in _VIEWS]
    visited = 0
    for node in computed:
        shapes = [node["shape"], *(nodes[each]["shape"] for each in node.get("operands", ()))]
        visited += max(map(math.prod, shapes))
    largest = max((math.prod(node["shape"]) for node in computed), default=0)
    return largest, visited, len(computed)
