"""Peers are swept under the rules in known/, so that a new finding or a stale rule fails a test.

A rule could hide a false alarm, so the tests still confirm each failure that the rules cover.
"""

from pathlib import Path


def rules_of(peer):
    return Path(__file__).parents[2] / "known" / f"{peer}.toml"


def assert_all_known(new_failures, notes, *, is_partial=False):
    """In a part of the default sweeps, a rule need not match a case."""
    assert new_failures == [], "add a rule to known/ once the failure is confirmed"
    stale = [note for note in notes if "stale" in note]
    assert [note for note in stale if not (is_partial and "matched no case" in note)] == []
