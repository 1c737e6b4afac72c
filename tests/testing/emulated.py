"""The CUDA plug-ins that tests/cuda builds for the host."""

import os
from pathlib import Path

import pytest

EMULATED = Path(__file__).parents[2] / "build" / "emulated"

needs_cuda = pytest.mark.skipif(
    not EMULATED.is_dir() and "OPSWEEP_TESTS_NEED_CUDA" not in os.environ,
    reason="the build found no CUDA 13 with cuDNN and NCCL",
)
