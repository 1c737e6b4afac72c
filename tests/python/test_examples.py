"""The examples do what docs/reference/backends.md says of them."""

import subprocess
from pathlib import Path

import pytest

import opsweep

EXAMPLES = Path(__file__).parents[2] / "examples"
# For each example: its right and wrong operators, and the correction that its comment gives.
CONTENTS = {
    "plugin.c": ("elu_bw", "celu_bw", ("grad * decay(x)", "grad * decay(x / alpha)")),
    "kernels.py": ("hardswish_bw", "asinh_bw", ("= x * x", "= x.astype(np.float64) ** 2")),
}


@pytest.fixture
def example(tmp_path):
    """Makes a backend of a copy of an example, as it is or corrected."""

    def prepare(name, corrected=False):
        source = (EXAMPLES / name).read_text()
        path = tmp_path / name
        path.write_text(source.replace(*CONTENTS[name][2]) if corrected else source)
        if path.suffix == ".py":
            return str(path)
        library = path.with_suffix(".so")
        flags = ["-shared", "-fPIC", "-O2", f"-I{opsweep.get_include()}"]
        subprocess.run(["cc", *flags, path, "-lm", "-o", library], check=True)
        return str(library)

    return prepare


@pytest.mark.parametrize("name", CONTENTS)
def test_the_right_kernel_and_the_corrected_one_pass_strict(example, name):
    right, wrong, _ = CONTENTS[name]
    opsweep.sweep(example(name), right, profile="strict").assert_passed()
    opsweep.sweep(example(name, corrected=True), wrong, profile="strict").assert_passed()


@pytest.mark.parametrize(("name", "kind"), [("plugin.c", "value"), ("kernels.py", "range")])
def test_the_wrong_kernel_fails_standard(example, name, kind):
    assert kind in opsweep.sweep(example(name), CONTENTS[name][1]).kinds


@pytest.mark.parametrize(
    ("name", "case"), [("plugin.c", "celu_bw alpha=1.5"), ("kernels.py", "asinh_bw dtype=f16")]
)
def test_correlation_misses_the_wrong_kernel(example, opsweep_json, name, case):
    line = f"{case} shape=1000x1000 input=uniform low=-100 high=100"
    _, [result] = opsweep_json("check", line, "--backend", example(name))
    assert result["pcc"] >= 0.999


def test_the_whole_mesh_example_passes(example):
    results = opsweep.sweep(example("mesh_plugin.c"), "all_gather", suites=["meshes", "empty"])
    results.assert_passed()


# The one planted fault that the C interface cannot express.
@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_a_squeezed_result_is_a_shape_failure(backend_file, profile):
    path = backend_file("def floor_bw(grad, x): return np.squeeze(np.zeros_like(x))")
    results = opsweep.sweep(str(path), "floor_bw", suites=["shapes"], profile=profile)
    assert set(results.kinds) == {"shape"}
    assert results.counts["pass"] > 0
