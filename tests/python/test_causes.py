"""Causes and known failures in sweep() and check()."""

import random

import numpy as np
import pytest

import opsweep

AXES = {"dtype": ["f32", "f16", "bf16"], "shape": [3, 8, 17, 32, (2, 5), (4, 4), (3, 3, 3)]}


def wrong_in_f16(grad, x):
    return np.full_like(x, x.dtype == np.float16)


def right(grad, x):
    return np.zeros_like(x)


def sweep(function, overrides=AXES, **options):
    return opsweep.sweep(function, "floor_bw seed=1", overrides=overrides, isolate=False, **options)


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text("[[rule]]\nbackend = '*'\nwhen = 'dtype = f16'\nkind = 'value'\nreason = 'odd'")
    return path


def test_a_failed_assertion_names_the_cause():
    results = sweep(wrong_in_f16)
    assert [(cause.when, cause.count) for cause in results.causes] == [("dtype = f16", 7)]
    with pytest.raises(AssertionError, match=r"Cause: 7 failures \(value\) when dtype = f16"):
        results.assert_passed()


def test_no_condition_fits_failures_that_strike_at_random():
    chance = random.Random(0)
    results = sweep(
        lambda grad, x: np.full_like(x, chance.random() < 0.2), AXES | {"seed": range(8)}
    )
    assert [(cause.when, cause.fit) for cause in results.causes] == [("no condition fits", "none")]


def test_known_failures_pass_until_they_are_fixed(rules):
    results = sweep(wrong_in_f16, known=rules)
    results.assert_passed()
    assert (results.counts, results.causes) == ({"pass": 14, "known": 7}, ())
    with pytest.warns(UserWarning, match=r"known.toml:1: stale"):
        assert sweep(right, known=[rules]).counts == {"pass": 14, "fixed": 7}
    result = opsweep.check("floor_bw dtype=f16", wrong_in_f16, known=rules, isolate=False)
    assert (result.status, result.kind, result.rule) == ("known", "value", f"{rules}:1")


def test_bad_rules_are_an_error(rules):
    with pytest.raises(opsweep.Error, match="known must be a file of rules"):
        sweep(right, known=3)
    rules.write_text("[[rule]]\nkind = 'vlaue'")
    with pytest.raises(opsweep.Error, match=r"known.toml:2: kind: .*did you mean 'value'"):
        sweep(right, known=rules)
