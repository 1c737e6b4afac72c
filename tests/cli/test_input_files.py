"""Inputs from files, which reach the kernel as they are or not at all."""

import numpy as np
import pytest


def check(opsweep, line, **files):
    for name, values in files.items():
        np.save(opsweep.folder / f"{name}.npy", values)
    return opsweep.json("check", line)[1][0]


@pytest.mark.parametrize(
    ("line", "values", "reason"),
    [
        ("abs", np.array([1, 1e300]), "1e+300 at [1], which f32 would make infinite"),
        ("abs dtype=f16", np.float32([[1, 2], [-7e4, 3]]), "-70000 at [1,0], which f16"),
        ("abs dtype=bf16", np.asfortranarray([[1, 3.4e38], [0, 0]]), "at [0,1], which bf16"),
        ("abs", np.array([np.inf, np.nan, 1e39], ">f8"), "1e+39 at [2]"),
        ("abs", np.r_[np.ones(100_000), 1e39], "at [100000]"),
        ("abs", np.array([1e-300, 0]), "f32 would make zero"),
        ("abs dtype=f16", np.float32([1e-10, 0, 0, -1e-9, 1]), "zero of 2 of the 3 nonzero"),
        ("eigh dtype=c64", np.array([[1, 0], [1e300j, 1]]), "at [1,0], which c64"),
        ("all_reduce mesh=2 dtype=f32", np.array([1e300]), "would make infinite"),
    ],
)
def test_a_value_is_never_rounded_out_of_range(opsweep, line, values, reason):
    result = check(opsweep, f"{line} input=x.npy", x=values)
    assert (result["status"], reason in result["reason"]) == ("invalid", True), result


def test_a_condition_is_not_silently_made_bool(opsweep):
    assert check(opsweep, "where cond.input=c.npy", c=np.float32([1, 0]))["status"] == "pass"
    result = check(opsweep, "where cond.input=c.npy", c=np.float32([1, 0, -1, 0.5]))
    assert (result["status"], "2 values other than 0 and 1" in result["reason"]) == (
        "invalid",
        True,
    )


def test_values_that_round_within_range_are_taken(opsweep):
    values = np.array([65519, 1e-30, np.inf, np.nan])
    assert check(opsweep, "abs dtype=f16 input=x.npy", x=values)["status"] == "pass"
    assert check(opsweep, "eigvalsh input=x.npy", x=np.array([[1e300]]))["status"] == "pass"


def test_a_literal_is_never_rounded_to_infinity(opsweep):
    assert "70000 infinite" in check(opsweep, "abs dtype=f16 input=[1,70000]")["reason"]
    assert check(opsweep, "abs dtype=f16 input=[65519,inf]")["status"] == "pass"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.npz", "a NumPy archive"),
        ("data/a.PT", "a PyTorch file"),
        ("./1.safetensors", "a safetensors file"),
        ("a.csv", "a .csv file"),
    ],
)
def test_another_format_is_refused_by_name(opsweep, name, words):
    done = opsweep.text("check", f"abs x.input={name}")
    assert (done.returncode, f"{name} is {words}" in done.stderr) == (2, True), done.stderr


def test_the_ending_may_be_in_capitals(opsweep):
    arguments = ["run", "abs x.input=A.NPY", "--resume"]
    for value in (1, 2):
        with (opsweep.folder / "A.NPY").open("wb") as file:
            np.save(file, np.full(7, value, np.float16))
        _, (result,) = opsweep.json(*arguments)
        assert result["case"].startswith("abs shape=7 dtype=f16")
        assert (result["status"], "resumed" in result) == ("pass", False)


def test_the_shape_comes_from_the_file_that_has_the_whole_one(opsweep):
    files = {"x": np.arange(24.0).reshape(2, 4, 3), "p": np.ones(4), "g": np.ones((3, 4))}
    for line, shape in [
        ("batch_norm_train x.input=x.npy param.input=p.npy", "2x4x3"),
        ("mul_bw a.input=p.npy grad.input=g.npy", "3x4"),
    ]:
        result = check(opsweep, line, **files)
        assert (result["status"], f" shape={shape} " in result["case"]) == ("pass", True), result
