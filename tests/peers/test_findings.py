"""Every failure of PyTorch and JAX under the standard profile is a real fault.

For each, mpmath confirms the reference, and the peer, called directly, gives the wrong value.
"""

import copy
import json
import math
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from direct_calls import GRADIENT
from known_rules import assert_all_known, rules_of
from true_gradients import true_gradient

from opsweep import _core, ops

# Eight roundings to nearest cannot move a product or quotient further than this many epsilons.
ROUNDING_EPSILONS = 4
# Scaling their inputs by powers of two changes no rounding while intermediates stay in range.
SCALE_FREE = ("addcdiv_bw", "addcmul_bw")
GRADIENTS = [op for op in ops.__all__ if op.endswith("_bw") and op != "batch_norm_bw"]
LONG_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}

both_peers = pytest.mark.parametrize("peer", ["torch", "jax"])


@pytest.fixture(scope="module")
def results_of(tmp_path_factory):
    @cache
    def run(peer):
        options = ["--backend", peer, "--known", rules_of(peer), "--jobs", "2", "--format", "json"]
        command = [sys.executable, "-m", "opsweep", "run", *GRADIENTS, *options]
        folder = tmp_path_factory.mktemp(peer)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        results = [json.loads(line) for line in done.stdout.splitlines()]
        new = [f"{r['case']}: {r['reason']}" for r in results if r["status"] == "fail"]
        assert_all_known(new, done.stderr.splitlines())
        return results

    return run


class Finding:
    """A failed case, reduced to one set of input values."""

    def __init__(self, peer, result, output, inputs):
        settings = dict(word.split("=") for word in result["case"].split()[1:])
        declared = {each.name: each for each in _core.signatures()[result["op"]].attributes}
        self.peer, self.op, self.operand = peer, result["op"], output.removeprefix("d")
        self.dtypes = {k: LONG_NAMES[settings.get(f"{k}.dtype", settings["dtype"])] for k in inputs}
        self.shape = tuple(map(int, settings["shape"].split("x")))
        self.attributes = {
            key: text if declared[key].choices else float(text)
            for key, text in settings.items()
            if key in declared
        }
        self.inputs = {key: float(v) for key, v in inputs.items() if key not in self.attributes}

    def truth(self):
        return true_gradient(self.op, self.operand, self.inputs, self.attributes)

    def direct(self):
        name = self.op.removesuffix("_bw")
        call = GRADIENT[self.peer]
        return call(name, self.operand, self.shape, self.dtypes, self.inputs, self.attributes)


def same(a, b):
    return a == b or (math.isnan(a) and math.isnan(b))


def doubt_about_element(peer, result):
    worst = result["worst"][0]
    finding = Finding(peer, result, worst["output"], worst["inputs"])
    got, expected, truth = float(worst["got"]), float(worst["expected"]), finding.truth()
    # Far below the smallest f32, the reference keeps only the sign.
    if truth != pytest.approx(expected, rel=1e-11, abs=1e-100):
        return f"mpmath gives {truth}"
    if not same(direct := finding.direct()[tuple(worst["index"])], got):
        return f"the peer gives {direct} when called directly"
    formats = [ml_dtypes.finfo(np.dtype(name)) for name in finding.dtypes.values()]
    rounding = ROUNDING_EPSILONS * max(float(each.eps) for each in formats) * abs(truth)
    if got == truth * math.inf and abs(truth) + rounding > min(float(each.max) for each in formats):
        return "the true result overflows too"
    if abs(got - truth) <= rounding + max(float(each.smallest_subnormal) for each in formats):
        error = abs(got / truth - 1)
        if finding.op not in SCALE_FREE or error_near_one(finding) > 0.999 * error:
            return "rounding alone could explain it"
    return None


def error_near_one(finding):
    """The peer's relative error for the same significands, with exponents of zero."""
    scaled = copy.copy(finding)
    scaled.inputs = {key: math.frexp(value)[0] for key, value in finding.inputs.items()}
    return abs(scaled.direct().flat[0] / scaled.truth() - 1)


def doubt_about_position(peer, result):
    output, values = re.fullmatch(
        r"equal inputs give (\w+)\[.*, for (.*)", result["own_reason"]
    ).groups()
    inputs = dict(word.split("=") for word in values.split())
    answers = Finding(peer, result, output, inputs).direct().ravel()
    if np.allclose(answers, answers[0], rtol=0.1, equal_nan=True):
        return "the peer gives one answer when called directly"
    return None


def doubt_about(peer, result):
    if result["kind"] == "position":
        return doubt_about_position(peer, result)
    if result.get("wrong"):
        return doubt_about_element(peer, result)
    return f"nothing confirms a failure of the kind {result['kind']}"


def doubts_about(peer, failures):
    return [
        f"{result['case']}: {result['own_reason']}, but {doubt}"
        for result in failures
        if (doubt := doubt_about(peer, result))
    ]


@both_peers
def test_no_failure_is_a_false_alarm(peer, results_of):
    failures = [result for result in results_of(peer) if result["status"] == "known"]
    assert failures
    assert doubts_about(peer, failures) == []


@both_peers
def test_every_operator_gets_verdicts(peer, results_of):
    results = results_of(peer)
    assert {result["status"] for result in results} - {"fixed"} == {"pass", "known", "unsupported"}
    passes = Counter(result["op"] for result in results if result["status"] == "pass")
    assert [op for op in GRADIENTS if passes[op] < 100] == []
    placed = [r for r in results if re.search("tile|shard=(?!none)|bfp", r["case"])]
    assert {result["status"] for result in placed} == {"unsupported"}


@pytest.mark.parametrize(
    ("peer", "op", "kind", "dtype"),
    [
        ("torch", "elu_bw", "position", "f32"),
        ("torch", "asinh_bw", "range", "f16"),
        ("jax", "asinh_bw", "range", "f16"),
        ("jax", "gelu_bw", "range", "f16"),
        ("jax", "silu_bw", "range", "f16"),
    ],
)
def test_known_faults_are_found(peer, op, kind, dtype, results_of):
    cases = [r["case"] for r in results_of(peer) if (r["op"], r.get("kind")) == (op, kind)]
    assert any(f" dtype={dtype} " in case for case in cases)
