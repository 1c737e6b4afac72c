"""Our elementwise operators as calls of TT-NN's. Importing this does not import it.

An operator goes to the function of its name, with its operands by position and its attributes by
keyword. Only the exceptions are listed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from opsweep._backends.adapter import Request

FUNCTIONS = {"fill_zero": "zeros_like", "logiteps": "logit", "max": "maximum", "min": "minimum"}

KEYWORDS = {
    "addcdiv_bw": {"value": "alpha"},
    "addcmul_bw": {"value": "alpha"},
    "div_no_nan": {"scalar": "value"},
    "fill": {"value": "fill_value"},
    "hardtanh_bw": {"min_val": "min", "max_val": "max"},
    "polygamma": {"n": "k"},
    "rdiv": {"scalar": "value"},
    "threshold_bw": {"threshold": "min", "value": "max"},
}

# With two tensor operands, these can leave a gradient out. The others compute them all.
TAKE_REQUIRED_OUTPUTS = frozenset(
    f"{name}_bw"
    for name in ("add", "addalpha", "assign", "div", "mul", "rsub", "sub", "subalpha", "where")
)


@dataclass
class Call:
    function: str
    arguments: list[Any]
    keywords: dict[str, Any]
    overwrites: Any = None
    """The argument that is to receive the result, and so decides its memory configuration."""


def function_name(op: str) -> str:
    return FUNCTIONS.get(op, op)


def translate(ttnn: Any, request: Request) -> Call:
    """Raises NotImplementedError if TT-NN has no such form. The memory configuration is left to
    the caller."""
    op = request.signature.name
    renamed = KEYWORDS.get(op, {})
    given = request.optional | request.attributes
    keywords = {renamed.get(name, name): value for name, value in given.items()}
    call = Call(function_name(op), list(request.arguments), keywords)
    if op in TAKE_REQUIRED_OUTPUTS and len(request.out or ()) == 2:
        call.keywords["are_required_outputs"] = list(request.wanted)
    if op in ADJUSTMENTS:
        ADJUSTMENTS[op](ttnn, call)
    return call


def _gelu_variant(ttnn: Any, call: Call) -> None:
    is_tanh = call.keywords.pop("approximate") == "tanh"
    call.keywords["variant"] = ttnn.GeluVariant.Tanh if is_tanh else ttnn.GeluVariant.Accurate


def _only(name: str, value: object) -> Callable[[Any, Call], None]:
    """For an attribute that TT-NN hard-codes to `value`. Any other value is unsupported."""

    def adjust(_: Any, call: Call) -> None:
        if call.keywords.pop(name) != value:
            raise NotImplementedError(f"ttnn.{call.function} computes {name}={value} only")

    return adjust


def _limits_of_one_kind(_: Any, call: Call) -> None:
    if not call.keywords:
        raise NotImplementedError(f"ttnn.{call.function} needs a limit")
    if len({isinstance(limit, float) for limit in call.keywords.values()}) > 1:
        raise NotImplementedError(f"ttnn.{call.function} cannot mix scalar and tensor limits")


def _assign(_: Any, call: Call) -> None:
    if "b" in call.keywords:
        call.arguments.append(call.keywords.pop("b"))
        if call.function == "assign":
            call.overwrites = call.arguments[-1]


def _without_value(_: Any, call: Call) -> None:
    """Drops `value`, on which the gradient of fill does not depend."""
    del call.keywords["value"]


ADJUSTMENTS: Mapping[str, Callable[[Any, Call], None]] = {
    **dict.fromkeys(("assign", "assign_bw"), _assign),
    **dict.fromkeys(("clamp", "clamp_bw", "clip", "clip_bw"), _limits_of_one_kind),
    **dict.fromkeys(("gelu", "gelu_bw", "bias_gelu_bw"), _gelu_variant),
    **dict.fromkeys(("multigammaln", "multigammaln_bw"), _only("p", 4)),
    "bias_gelu": _only("approximate", "none"),
    "fill_bw": _without_value,
}
