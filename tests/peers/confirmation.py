"""Confirms an elementwise failure without opsweep's judge: mpmath agrees with the reference, and
the peer, called directly, is wrong by more than rounding explains."""

import copy
import math
import re

import ml_dtypes
import numpy as np
from direct_calls import CALL
from true_values import true_value

from opsweep import _core

# Eight roundings to nearest cannot move a product or quotient further than this many epsilons.
ROUNDING_EPSILONS = 4
# Scaling their inputs by powers of two changes no rounding while intermediates stay in range.
SCALE_FREE = ("addcdiv", "addcmul", "atan2", "div", "hypot", "rdiv", "reciprocal")
SELECTIONS = ("clamp", "clip", "hardtanh", "max", "min")
DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
# Enough for a vector loop and its tail.
LENGTH = 131
INDIRECT = "it is slight or needs its whole case, and no clear failure of the operator bears it out"


class Finding:
    """A failed case, reduced to one set of input values."""

    def __init__(self, peer, result, output, inputs):
        settings = dict(word.split("=") for word in result["case"].split()[1:])
        self.peer, self.name = peer, result["op"].removesuffix("_bw")
        self.operand = output.removeprefix("d") if result["op"].endswith("_bw") else None
        self.inputs = {key: float(value) for key, value in inputs.items()}
        self.dtypes = {
            key: DTYPES[settings.get(f"{key}.dtype", settings["dtype"])]
            for key in inputs
            if settings.get(key, "tensor") == "tensor"
        }
        # Such an operand does not widen the others.
        self.without_axes = {
            key
            for key in self.dtypes
            if settings.get(f"{key}.shape") == "scalar" and f"{key}.dtype" in settings
        }
        self.attributes = {
            each.name: (str if each.choices else int if each.is_integer else float)(
                settings[each.name]
            )
            for each in _core.signatures()[result["op"]].attributes
            if each.name in settings and each.name not in inputs
        }

    def at(self, **inputs):
        moved = copy.copy(self)
        moved.inputs = self.inputs | inputs
        return moved

    def truth(self):
        inputs = {key: float(np.float32(value)) for key, value in self.inputs.items()}
        return true_value(self.name, inputs, self.attributes, self.operand)

    def direct(self):
        arrays = {k: np.resize(self.inputs[k], LENGTH).astype(t) for k, t in self.dtypes.items()}
        arrays |= {key: np.asarray(arrays[key][0]) for key in self.without_axes}
        scalars = tuple(value for key, value in self.inputs.items() if key not in arrays)
        return CALL[self.peer](self.name, arrays, scalars, self.attributes, self.operand)

    def rounding(self, truth):
        formats = [ml_dtypes.finfo(each) for each in self.dtypes.values()]
        epsilon = max(float(each.eps) for each in formats)
        least = max(float(each.smallest_subnormal) for each in formats)
        return ROUNDING_EPSILONS * epsilon * abs(truth) + least

    def largest(self):
        return min(float(ml_dtypes.finfo(each).max) for each in self.dtypes.values())


def _visible(value):
    """Far outside f32, the reference keeps only the sign."""
    return 0 if abs(value) < 1e-100 else min(max(value, -1e100), 1e100)


def _doubt_about_mask(finding):
    """A gradient that is not finite reaches an operand that was not selected."""
    if finding.name in ("clamp", "clip"):
        # A direct call passes operands by position, so it needs both limits.
        finding.dtypes = dict.fromkeys(("grad", "x", "min", "max"), finding.dtypes["x"])
        finding.inputs = {"grad": finding.inputs["grad"], "x": 3.0, "min": 1.0, "max": 2.0}
        finding.attributes = {}
    if finding.truth() != 0:
        return f"mpmath gives {finding.truth()}"
    return None if np.isnan(finding.direct()).all() else "called directly, the peer blocks it"


def _doubt_about_element(peer, result):
    worst = result["worst"][0]
    finding = Finding(peer, result, worst["output"], worst["inputs"])
    if (peer, finding.name) == ("jax", "atan"):
        # Its wrong values come from other lanes, so only some inputs show them alone.
        finding, worst = finding.at(x=0.5), {"expected": math.atan(0.5)}
    x = finding.inputs.get("x", 1)
    if finding.name in ("digamma", "polygamma") and x <= 0 and x.is_integer():
        return None if np.isfinite(finding.direct()).any() else "the peer has this pole"
    if finding.name in SELECTIONS and not math.isfinite(finding.inputs.get("grad", 1)):
        return _doubt_about_mask(finding)
    if math.isinf(finding.inputs.get("grad", 1)):
        return INDIRECT
    truth = _visible(finding.truth())
    if math.isnan(truth) and math.isnan(float(worst["expected"])):
        return None if np.isfinite(finding.direct()).any() else "the peer gives NaN too"
    if not math.isclose(truth, _visible(float(worst["expected"])), rel_tol=1e-9):
        return f"mpmath gives {truth}"
    answers = finding.direct()
    # A whole quotient that the type holds needs no rounding.
    is_held = abs(truth) <= finding.largest() and all(
        float(each(truth)) == truth for each in finding.dtypes.values()
    )
    if "rounding_mode" in finding.attributes and is_held and (answers != truth).any():
        return None
    if abs(truth) + finding.rounding(truth) > finding.largest():
        answers = answers[answers != truth * math.inf]
    errors = np.nan_to_num(abs(answers - truth), nan=math.inf)
    if errors.max(initial=0) > finding.rounding(truth):
        return None
    if finding.name in SCALE_FREE and errors.size and truth != 0:
        scaled = finding.at(**{key: math.frexp(finding.inputs[key])[0] for key in finding.dtypes})
        if abs(scaled.direct()[0] / scaled.truth() - 1) < 0.999 * errors.max() / abs(truth):
            return None
    if errors.max(initial=0) > finding.rounding(truth) / 4:
        return INDIRECT
    return f"called directly, the peer gives {set(answers)}, which rounding could explain"


def _doubt_about_position(peer, result):
    output, values = re.fullmatch(
        r"equal inputs give (\w+)\[.*, for (.*)", result["own_reason"]
    ).groups()
    answers = Finding(peer, result, output, dict(w.split("=") for w in values.split())).direct()
    if np.allclose(answers, answers[0], rtol=0.1, equal_nan=True):
        return "the peer gives one answer when called directly"
    return None


def _doubt_about_sum(peer, result):
    """An accumulator that is too narrow shows in any long sum of equal terms."""
    dtype = DTYPES[re.search(r" dtype=(\w+)", result["case"])[1]]
    grad = np.tile(np.linspace(1, 1.9, 33).astype(dtype), (1031, 1))
    sums = CALL[peer]("add", {"grad": grad, "a": grad, "b": grad[0]}, (), {}, "b")
    error = abs(sums / grad.astype(float).sum(axis=0) - 1).max()
    return None if error > ml_dtypes.finfo(dtype).eps else "the peer's plain sum is right"


def _doubt_about_reciprocal(peer, result):
    """41 times the f32 nearest to 1 / 41 is below 1."""
    name, a = result["op"].removesuffix("_bw"), np.full((9, 7), 41, np.float32)
    sums = CALL[peer](name, {"grad": np.ones_like(a), "a": a, "b": a[0]}, (), {}, "b")
    # The slope at a step is that of the side to which it belongs.
    truth = 9 * true_value(name, {"grad": 1, "a": 41.5, "b": 41}, {}, "b")
    return None if (sums != truth).any() else "the peer takes the right quotient"


def _doubt_about(peer, result):
    if result["kind"] == "position":
        return _doubt_about_position(peer, result)
    if not result.get("wrong"):
        return f"nothing confirms a failure of the kind {result['kind']}"
    is_sum = not {"terms", "da+db"}.isdisjoint(result["worst"][0]["inputs"])
    if ".shape=" in result["case"] and "input=special" in result["case"]:
        return INDIRECT if is_sum or _doubt_about_element(peer, result) else None
    if is_sum and result["op"] in ("fmod_bw", "remainder_bw") and " dtype=f32 " in result["case"]:
        return _doubt_about_reciprocal(peer, result)
    return (_doubt_about_sum if is_sum else _doubt_about_element)(peer, result)


def doubts_about(peer, failures):
    """Why each of those that may be false alarms may be one."""
    doubts = [(result, _doubt_about(peer, result)) for result in failures]
    faulty = {result["op"] for result, doubt in doubts if doubt is None}
    return [
        f"{result['case']}: {result['own_reason']}, but {doubt}"
        for result, doubt in doubts
        if doubt and not (doubt is INDIRECT and result["op"] in faulty)
    ]
