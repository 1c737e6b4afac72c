"""The end of a script: the true values, and an assertion that the framework's results break."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from opsweep._arrays import INTEGRAL, LONG_DTYPE_NAMES, NOT_FLOATING
from opsweep._core import Error
from opsweep._script.arrays import ArrayWriter
from opsweep._script.dialects import Dialect

_OVERFLOWS_FROM = {"f16": 65520.0, "bf16": 2.0**128 - 2.0**119, "f32": 2.0**128 - 2.0**103}

# What the eigh judge measures, in the units of its limits: see docs/operators/eigh.md.
_MATRIX_NORMS = {
    "residual": "norm1(full @ v - v * w) / (n * eps * norm1(full))",
    "orthogonality": "norm1(v.conj().T @ v - np.eye(v.shape[1])) / (n * eps)",
    "Frobenius residual": "norm2(full @ v - v * w) / (eps * norm2(full))",
    "error of w": "norm2(w - true_w) / (eps * norm2(full))",
}


def write(failure: dict[str, Any], dialect: Dialect, arrays: ArrayWriter) -> list[str]:
    """Raises Error for a kind of failure that a script cannot show."""
    result = failure["result"]
    kind = result["kind"]
    if kind in ("error", "crash", "timeout") or is_checked_access(result):
        return [f'print("The call succeeded; the report is of a failure of the kind {kind}.")']
    if kind == "shape":
        return [_check_form(name, output) for name, output in failure["outputs"].items()]
    if kind == "input-changed":
        return [
            f"np.testing.assert_array_equal({dialect.to_numpy(name, each['dtype'])}, "
            f"np.array({arrays.values(f'old_{name}', _widened(arrays.load(name)))}))"
            for name, each in failure["inputs"].items()
            if name not in failure["changed"]
        ]
    if kind not in ("value", "range", "special", "position", "unwritten"):
        raise Error(f"a script cannot show a failure of the kind {kind}; report the case line")

    wrong = [each for each in result.get("worst", []) if "kind" in each]
    is_matrix = "uplo" in failure["attributes"]
    pair = re.findall(r"(\w+)\[([\d,]*)\] = ", result["reason"]) if kind == "position" else []
    shown = {each["output"] for each in wrong} | {name for name, _ in pair}
    if is_matrix and "w" not in failure["outputs"]:
        raise Error("a script needs the eigenvalues; shrink the case with w among its outputs")
    lines = []
    for name, output in failure["outputs"].items():
        if name not in shown and not is_matrix:
            continue
        lines.append(f"{name} = {dialect.to_numpy(name, output['dtype'])}")
        if (truth := arrays.load(name)) is not None:
            lines.append(f"true_{name} = np.array({arrays.values(f'true_{name}', truth)})")
            lines.append(f'print("{name}:", {name}, "expected:", true_{name}, sep="\\n")')
    if pair:
        first, second = (_element(name, [i for i in at.split(",") if i]) for name, at in pair)
        return [
            *lines,
            "# These two have the same inputs.",
            f"np.testing.assert_equal({first}, {second})",
        ]
    if is_matrix:
        return [*lines, *_check_matrix(failure, wrong[0], dialect, arrays.load("a"))]
    return lines + [
        _check_output(e, failure["outputs"][e["output"]]["dtype"], arrays) for e in wrong
    ]


def is_checked_access(result: dict[str, Any]) -> bool:
    """An overrun that is seen under Triton's interpreter, where it takes no guarded memory."""
    return bool(result["kind"] == "overrun" and ", in program (" in result["reason"])


def _widened(array: Any) -> Any:
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _check_form(name: str, output: dict[str, Any]) -> str:
    form = f'(tuple({name}.shape), str({name}.dtype).removeprefix("torch."))'
    right = tuple(output["shape"]), LONG_DTYPE_NAMES[output["dtype"]]
    return f"np.testing.assert_equal({form}, {right})"


def _element(name: str, index: list[Any]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def _check_output(element: dict[str, Any], dtype: str, arrays: ArrayWriter) -> str:
    """The element holds a double: an i64 rounded, or the worse part of a complex number."""
    if dtype not in NOT_FLOATING:
        return _check_element(element, dtype)
    truth = arrays.load(element["output"])[tuple(element["index"])]
    if dtype in INTEGRAL:
        return f"np.testing.assert_equal({_element(element['output'], element['index'])}, {truth})"
    is_real = np.array_equal(truth.real, float(element["expected"]), equal_nan=True)
    part_dtype = "f32" if dtype == "c64" else "f64"
    return _check_element(element, part_dtype, ".real" if is_real else ".imag")


def _check_element(element: dict[str, Any], dtype: str, part: str = "") -> str:
    got = _element(element["output"], element["index"]) + part
    expected, bound = float(element["expected"]), float(element["bound"])
    if abs(expected) >= _OVERFLOWS_FROM.get(dtype, math.inf):
        expected = math.copysign(math.inf, expected)
    if not math.isfinite(expected + bound):
        return f"np.testing.assert_equal({got}, {expected!r})"
    return f"np.testing.assert_allclose({got}, {expected!r}, rtol=0, atol={bound!r})"


def _check_matrix(
    failure: dict[str, Any], worst: dict[str, Any], dialect: Dialect, a: Any
) -> list[str]:
    """Eigenvectors are not unique, so the property that the judge found broken is asserted."""
    place = worst["index"][: a.ndim - 2]
    name = worst["output"]
    results = _element(name, place)
    if math.isnan(float(worst["expected"])):
        if failure["profile"] == "strict":
            return [f'assert np.isnan({results}).all(), "the matrix is not finite"']
        warns = (
            f"np.isnan({results})"
            if "a NaN" in failure["result"]["reason"]
            else f"(~np.isfinite({results}))"
        )
        return [f'assert {warns}.any(), "the matrix is not finite, and nothing shows it"']
    if name not in _MATRIX_NORMS:
        if not math.isfinite(float(worst["got"])) or name == "v":
            return [f'assert np.isfinite({results}).all(), "the matrix is finite"']
        if worst["bound"] == 0:
            return [f'assert (np.diff({results}) >= 0).all(), "w is not in ascending order"']
        return [_check_element(worst, "f64")]

    is_complex = np.iscomplexobj(a)
    wide = "np.clongdouble" if is_complex else "np.longdouble"
    triangle = "np.tril(a, -1)" if failure["attributes"]["uplo"] == "L" else "np.triu(a, 1)"
    matrices = dialect.to_numpy("a", failure["inputs"]["a"]["dtype"])
    lines = [f"a = {_element(matrices, place)}.astype({wide})"]
    for each in ("w", "true_w", "v") if place else ():
        if each != "v" or "v" in failure["outputs"]:
            lines.append(f"{each} = {_element(each, place)}")
    if "v" in failure["outputs"]:
        lines.append(f"v = v.astype({wide})")
    limit = float(worst["bound"])
    return [
        *lines,
        f"full = {triangle} + {triangle}.conj().T + np.diag(a.diagonal().real)",
        f"n, eps = len(a), np.finfo(np.{a.real.dtype}).eps",
        "norm1 = lambda m: abs(m).sum(axis=0).max()",
        "norm2 = lambda m: np.sqrt((abs(m) ** 2).sum())",
        f"error = {_MATRIX_NORMS[name]}",
        f'assert error <= {limit:.6g}, f"the {name} is {{error:.4g}} units, limit {limit:.6g}"',
    ]
