"""A C plug-in gets the narrow formats that it claims, and no others."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NARROW_CASES = ["cast dtype=e4m3 to=f32", "cast to=e5m2fnuz", "quantize", "dequantize dtype=nvfp4"]

# It accepts every call, sets every flag there is or will be, and has ones after its structure.
EAGER = """
#include <opsweep/backend.h>
static int run(const OpsweepCall* call, char* message) { return OPSWEEP_ERROR; }
static const struct { OpsweepBackend table; uint64_t ones; } all = {
    {OPSWEEP_INTERFACE_VERSION, sizeof(OpsweepBackend), .name = "eager", .takes = ~UINT64_C(0),
     .run = run}, ~UINT64_C(0)};
const OpsweepBackend* opsweep_backend(void) { return &all.table; }
"""


def build(opsweep, source, headers):
    flags = ["-std=c99", "-shared", "-fPIC", f"-I{headers}", "-o", opsweep.folder / "kernel.so"]
    subprocess.run(["cc", *flags, "-xc", "-", "-lm"], input=source, text=True, check=True)


def outcome(opsweep, case):
    _, [result] = opsweep.json("check", case, "--backend=kernel.so", "--profile=strict")
    return result["status"], result.get("reason")


@pytest.mark.parametrize("headers", [ROOT / "tests/compatibility/0.1", ROOT / "include"])
def test_a_plugin_that_claims_none_is_never_called_with_one(opsweep, headers):
    build(opsweep, EAGER, headers)
    assert outcome(opsweep, "cast to=bf16")[0] == "fail"
    for case, dtype in zip(NARROW_CASES, ["e4m3", "e5m2fnuz", "mxfp8", "nvfp4"], strict=True):
        assert outcome(opsweep, case) == ("unsupported", f"the backend does not take {dtype}")


def test_the_plugin_in_the_manual(opsweep):
    page = (ROOT / "docs/operators/narrow-formats.md").read_text()
    build(opsweep, page.split("```c\n")[1].split("```")[0], ROOT / "include")
    assert outcome(opsweep, "dequantize dtype=mxfp4 input=codes shape=256x256")[0] == "pass"
    assert outcome(opsweep, "dequantize dtype=mxfp8")[0] == "unsupported"
