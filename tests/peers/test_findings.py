"""Every elementwise failure of PyTorch and JAX under the standard profile is a real fault."""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from confirmation import doubts_about
from known_rules import assert_all_known, rules_of

import opsweep
from opsweep._backends.elementwise import OPERATORS

# JAX compiles each shape anew, and PyTorch's polygamma takes minutes over large negative inputs.
SAMPLES = {
    "torch": [
        [*(op for op in OPERATORS if "polygamma" not in op), "--suite=patterns,magnitudes"],
        [*OPERATORS, "--suite=special,constant,attributes,broadcast,outputs"],
    ],
    "jax": [
        [*OPERATORS, "--suite=patterns,magnitudes", "--set=dtype=f32"],
        ["gelu_bw", "silu_bw", "--suite=patterns", "--set=dtype=f16"],
        ["fmod_bw", "max_bw", "--suite=special", "--set=dtype=f32"],
        ["add_bw", "lerp_bw", "where", "--suite=broadcast,mixed,outputs"],
    ],
}

both_peers = pytest.mark.parametrize("peer", ["torch", "jax"])


@pytest.fixture(scope="module")
def results_of(tmp_path_factory, pytestconfig):
    is_whole = pytestconfig.getoption("--whole-sweeps")

    def run(peer, targets):
        options = ["--backend", peer, "--known", rules_of(peer), "--jobs", "2", "--format", "json"]
        command = [sys.executable, "-m", "opsweep", "run", *targets, *options]
        folder = tmp_path_factory.mktemp(peer)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        results = [json.loads(line) for line in done.stdout.splitlines()]
        new = [f"{r['case']}: {r['reason']}" for r in results if r["status"] == "fail"]
        assert_all_known(new, done.stderr.splitlines() if is_whole else [])
        return results

    @cache
    def run_all(peer):
        sweeps = [OPERATORS] if is_whole else SAMPLES[peer]
        return [result for targets in sweeps for result in run(peer, targets)]

    return run_all


@both_peers
def test_no_failure_is_a_false_alarm(peer, results_of):
    # test_dtypes_peers.py has the extra dtypes.
    failures = [
        result
        for result in results_of(peer)
        if result["status"] == "known"
        and not re.search(r"dtype=(f64|[ciu]\d|bool)", result["case"])
    ]
    assert failures
    doubts = doubts_about(peer, failures)
    assert not doubts, "\n".join(doubts)


@both_peers
def test_every_operator_gets_verdicts(peer, results_of):
    results = results_of(peer)
    judged = Counter(r["op"] for r in results if r["status"] in ("pass", "known", "fixed"))
    assert [op for op in OPERATORS if judged[op] == 0] == []
    placed = [r for r in results if re.search("tile|shard=(?!none)|bfp", r["case"])]
    assert {result["status"] for result in placed} == {"unsupported"}


@pytest.mark.parametrize(
    ("peer", "op", "kind", "dtype"),
    [
        ("torch", "erf", "value", "bf16"),
        ("torch", "asinh_bw", "range", "f16"),
        ("jax", "gelu_bw", "range", "f16"),
        ("jax", "silu_bw", "range", "f16"),
    ],
)
def test_known_faults_are_found(peer, op, kind, dtype, results_of):
    cases = [r["case"] for r in results_of(peer) if (r["op"], r.get("kind")) == (op, kind)]
    assert any(f" dtype={dtype} " in case for case in cases)


def documented_findings(peer):
    rows = re.findall(
        r"^\| (\w+) \| .* \| `(.*)` \| .* \| (\S+) \|$",
        (Path(__file__).parents[2] / "docs/findings.md").read_text(),
        re.MULTILINE,
    )
    name = {"torch": "PyTorch", "jax": "JAX"}[peer]
    return [(case, float(right)) for owner, case, right in rows if owner in (name, "both")]


@both_peers
def test_the_documented_reproducers_fail_and_their_right_values_are_right(peer):
    findings = documented_findings(peer)
    assert len(findings) > 10
    cases = [case for case, _ in findings]
    opsweep.sweep("cpu", *cases, profile="strict").assert_passed()
    for (case, right), result in zip(findings, opsweep.sweep(peer, *cases).cases, strict=True):
        assert result.status == "fail", case
        if not math.isnan(right):
            assert result.worst[0].expected == pytest.approx(right, rel=5e-4, abs=0), case
