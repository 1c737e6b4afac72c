"""`opsweep verify` on definitions and solutions of FlashInfer-Bench and SOL-ExecBench."""

import json
import shutil
from pathlib import Path

import problem_runs
import pytest
import torch

opsweep = problem_runs.opsweep

NORM = "(x.float() * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt() * w).to(x.dtype)"
SEGMENTS = """
def run(values, indptr):
    bounds = indptr.tolist()
    sums = [values[a:b].float().sum(0) for a, b in zip(bounds, bounds[1:])]
    return {"sums": torch.stack(sums)}
"""


def write(name, *values):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(map(json.dumps, values)))
    return name


def tensor(dtype, *axes):
    return {"shape": list(axes), "dtype": dtype}


def norm(rows=(7, 3, 500), **changes):
    """As SOL-ExecBench lays a problem out."""
    eps = {"eps": {"type": "scalar", "value": 1e-6}}
    if rows:
        write("norm/workload.jsonl", *({"axes": {"Rows": n}, "inputs": eps} for n in rows))
    definition = {
        "name": "012 Norm.h32",
        "axes": {
            "Rows": {"type": "var"},
            "width": {"type": "expr", "expression": "2 * half"},
            "half": {"type": "const", "value": 16},
        },
        "inputs": {
            "x": tensor("bfloat16", "Rows", "width"),
            "eps": {"shape": None, "dtype": "float32"},
            "w": tensor("bfloat16", "width"),
        },
        "outputs": {"Out": tensor("bfloat16", "Rows", "width")},
        "constraints": ["Rows != 13"],
        "reference": f"import torch\ndef run(x, eps, w):\n    return {NORM}\n",
    }
    return write("norm/definition.json", definition | changes)


def segments(offsets=(0, 2, 9), has_workloads=True):
    """As FlashInfer-Bench lays a data set out."""
    blob = Path("set/blob/one.safetensors")
    blob.parent.mkdir(parents=True)
    data = torch.tensor(offsets, dtype=torch.int32).numpy().tobytes()
    header = json.dumps({"p": {"dtype": "I32", "shape": [3], "data_offsets": [0, 12]}}).encode()
    blob.write_bytes(len(header).to_bytes(8, "little") + header + data)
    stored = {"type": "safetensors", "path": "./blob/one.safetensors", "tensor_key": "p"}
    workload = {"axes": {"total": 9, "count": 2, "ends": 3}, "inputs": {"indptr": stored}}
    if has_workloads:
        write("set/workloads/sum/segments.jsonl", {"definition": "segments", "workload": workload})
    definition = {
        "name": "segments",
        "axes": {name: {"type": "var"} for name in workload["axes"]},
        "inputs": {"values": tensor("float16", "total", "8"), "indptr": tensor("int32", "ends")},
        "outputs": {"sums": tensor("float16", "count", "8")},
        "constraints": ["total == indptr[-1].item()"],
        "reference": "import torch" + SEGMENTS,
    }
    return write("set/definitions/sum/segments.json", definition)


def solution(text, others=None, of="012 Norm.h32", **spec):
    sources = {"main.py": "import torch\n" + text, **(others or {})}
    return write(
        "mine.json",
        {
            "definition": of,
            "spec": {"language": "python", "entry_point": "main.py::run", **spec},
            "sources": [{"path": path, "content": content} for path, content in sources.items()],
        },
    )


def returning(text, **more):
    return solution(text, destination_passing_style=False, **more)


def right():
    return returning(f"def run(x, eps, w): return {NORM}")


def verify(run, *words):
    return run("verify", *words, "--jobs", "1")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (f"out.copy_({NORM})", 0),
        (f"out[:64] = {NORM}[:64]", 1),  # Only the largest workload shows it.
        (f"eps = 0; out.copy_({NORM})", 1),  # Only small values show it.
    ],
)
def test_a_solution_that_is_passed_its_outputs(opsweep, body, status):
    done = verify(opsweep, norm(), solution(f"def run(x, eps, w, out):\n    {body}"))
    assert done.status == status, done
    assert "norm_h32_012" in done.out


@pytest.mark.parametrize("line", ["from .helper import f as run", "from helper import f as run"])
def test_a_solution_of_several_files(opsweep, line):
    second = returning(line, others={"helper.py": f"def f(x, eps, w): return {NORM}"})
    assert verify(opsweep, norm(), second, "--suite", "example").status == 0


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ((7, 3, 500), (), {3, 7, 500}),
        ((7, 3, 500), ("--max-elements", "1000"), {3, 7}),
        ((512,), ("--max-elements", "1000"), {16}),
        ((7, 3), ("--set", "Rows=5"), {5}),
        ((), ("--set", "eps=0.5", "--set", "dtype=f32"), {24}),
    ],
)
def test_which_sizes_are_run(opsweep, rows, options, expected):
    noting = "open('rows', 'a').write(f'{len(x)} ')"
    second = returning(f"def run(x, eps, w): {noting}; return {NORM}")
    done = verify(opsweep, norm(rows), second, *options)
    assert done.status == 0, done
    assert set(map(int, Path("rows").read_text().split())) == expected


def test_offsets_come_from_the_workload(opsweep):
    checked = SEGMENTS.replace("    sums =", "    assert bounds == [0, 2, 9]\n    sums =")
    done = verify(opsweep, segments(), returning(checked, of="segments"))
    assert done.status == 0, done


def test_custom_inputs_are_kept(opsweep):
    reference = """import torch
def make(axes, device):
    x = torch.randn(axes["Rows"], axes["width"], device=device).softmax(-1)
    return {"x": x.bfloat16(), "eps": 0.25, "w": torch.arange(axes["width"]).bfloat16()}
def run(x, eps, w):
    return x * w + eps
"""
    first = norm((), reference=reference, custom_inputs_entrypoint="make")
    kinds = {name: {"type": "custom"} for name in ("x", "eps", "w")}
    write("norm/workload.jsonl", {"axes": {"Rows": 4}, "inputs": kinds})
    done = verify(opsweep, first, returning("def run(x, eps, w): return x.abs() * w.abs() + 0.25"))
    assert done.status == 0, done


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(opsweep, encoding):
    files = norm(), right()
    for file in map(Path, (*files, "norm/workload.jsonl")):
        file.write_text(file.read_text() + "\n", encoding, newline="\r\n")
    assert verify(opsweep, *files, "--suite", "example").status == 0


def changed(first, file, text):
    if text is None:
        shutil.rmtree(file)
    else:
        Path(file).write_text(text)
    return first, "torch"


BLOB = "set/blob/one.safetensors"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (right(), norm()), "the definition comes first"),
        (lambda: (norm(), norm()), "is a definition, not a solution"),
        (lambda: changed(norm(), "norm/definition.json", '{\n"a": }'), "definition.json:2:6: "),
        (lambda: changed(norm(), "norm/workload.jsonl", '\n{"axes": {}}'), ":2: axes lacks Rows"),
        (lambda: (norm(axes=[]), "torch"), "axes must be an object"),
        (lambda: (norm(inputs={"x": tensor("float4_e2m1")}), "torch"), "x.dtype is float4_e2m1"),
        (lambda: (norm(inputs={"x": tensor("bool", "Row")}), "torch"), "did you mean 'Rows'"),
        (lambda: (norm(reference="def go(): pass"), "torch"), "defines no function run"),
        (lambda: (norm(reference="def run(x, *_):\n return x[0]"), "torch"), "is declared [3, 32]"),
        (lambda: (norm(()), "torch"), "--set eps=VALUE"),
        (lambda: (norm(), "torch", "--set", "half=8"), "fixes half at 16"),
        (lambda: (norm(), "torch", "--set", "rows=13"), "Rows != 13 does not hold"),
        (lambda: (segments(has_workloads=False), "torch"), "no workload gives the integers indptr"),
        (lambda: (segments((0, 2, 8)), "torch"), "does not hold with total=9"),
        (lambda: (segments(), "torch", "--set", "total=5"), "indptr must come from one"),
        (lambda: changed(segments(), "set/blob", None), "one.safetensors is missing"),
        (lambda: changed(segments(), BLOB, "version https://git-lfs"), "git lfs pull"),
        (lambda: changed(segments(), BLOB, "nonsense"), "is not a safetensors file"),
        (lambda: (norm(), solution("def run(x, eps, w): pass")), "destination_passing_style true"),
        (lambda: (norm(), solution("", of="other")), "definition is other"),
        (lambda: (norm(), solution("import absent")), "No module named 'absent'"),
        (lambda: (norm(), solution("", {"../up.py": "pass"})), "must stay inside"),
        (lambda: (norm(), solution("", {"k.cu": "//"}, entry_point="k.cu::run")), "is tvm-ffi"),
    ],
)
def test_a_mistake_is_named(opsweep, arguments, message):
    done = verify(opsweep, *arguments())
    assert done.status == 2, done
    assert message in done.err
