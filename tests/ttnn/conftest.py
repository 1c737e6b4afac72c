"""These tests use the real package, and need no device."""

import os
import tempfile
from pathlib import Path

import pytest

# TT-NN asks for a chip's alignment even to convert on the host. Its mock cluster answers that.
_cache = tempfile.TemporaryDirectory()
os.environ.update(
    TT_METAL_MOCK_CLUSTER_DESC_PATH=str(Path(__file__).with_name("one_chip.yaml")),
    TT_METAL_INSPECTOR="0",
    TT_METAL_INSPECTOR_RPC="0",
    TT_METAL_CACHE=_cache.name,
    TT_METAL_LOGS_PATH=_cache.name,
)


@pytest.fixture
def device(monkeypatch):
    from stand_in import StandIn

    return StandIn(monkeypatch)


def pytest_unconfigure():
    _cache.cleanup()
