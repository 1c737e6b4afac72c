"""`opsweep verify` on problems and solutions in KernelBench's format."""

import json
import re
from pathlib import Path

import problem_runs
import pytest
import torch

from opsweep import _problems
from opsweep._problems.kernelbench import KernelBenchProblem

opsweep = problem_runs.opsweep

HEAD = "import torch\nfrom torch import nn\n"


def model(name, forward, init="pass", takes="", arguments="x"):
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, {takes}):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, {arguments}):\n        {forward}\n"
    )


def write(name, text):
    Path(name).write_text(HEAD + text)
    return name


def problem(
    forward, sizes="rows = 6\nwidth = 40", inputs="torch.rand(rows, width)", gives="", **more
):
    tail = (
        f"def get_inputs():\n    return [{inputs}]\ndef get_init_inputs():\n    return [{gives}]\n"
    )
    return write("7_My-Problem.py", f"{model('Model', forward, **more)}{sizes}\n{tail}")


def solution(forward, tail="", **more):
    return write("mine.py", model("ModelNew", forward, **more) + tail)


def verify(run, *words):
    return run("verify", *words, "--jobs", "1")


HUGE = "batch_size = 1 << 20\nwidth = 1 << 22"
LAYERS = {
    "takes": "width, depth, shape",
    "init": "self.net = nn.Sequential(*[nn.Linear(width, width) for _ in range(depth)], "
    "nn.BatchNorm1d(width)); self.bias = nn.Parameter(torch.randn(shape))",
}


def layers():
    sizes = "rows = 16\nwidth = 24\ndepth = 2\nshape = (1, width)"
    return problem("return self.net(x) + self.bias", sizes, gives="width, depth, shape", **LAYERS)


@pytest.mark.parametrize(
    ("reference", "kernel", "status"),
    [
        ("x.softmax(1)", "x.exp() / x.exp().sum(1, keepdim=True)", 1),
        ("x.softmax(1)", "(x - x.logsumexp(1, keepdim=True)).exp() * 0", 1),
        ("x.softmax(1)", "torch.softmax(x, -1)", 0),
        ("x.relu()", "x.clone()", 1),
        ("x.log()", "x.abs().log()", 0),
    ],
)
def test_values_are_varied_within_the_domain(opsweep, reference, kernel, status):
    first = problem(f"return {reference}", HUGE, "torch.rand(batch_size, width).cuda()")
    done = verify(opsweep, first, solution(f"return {kernel}"), "--max-elements", "4096")
    assert done.status == status, done
    assert "my_problem_7" in done.out


def test_a_structured_input_keeps_its_values_and_strides(opsweep):
    first = problem("return x @ x", "N = 12", "torch.rand(N, N).tril().t()")
    second = solution("assert x.stride(0) == 1; return (x @ x).triu()")
    done = verify(opsweep, first, second)
    assert done.status == 0, done


@pytest.mark.parametrize("options", [(), ("--set", "dtype=bf16"), ("--set", "width=8,12")])
def test_parameters_are_made_under_one_seed(opsweep, options):
    second = solution("return self.net(x) + self.bias", **LAYERS)
    done = verify(opsweep, layers(), second, "--suite", "example", *options)
    assert done.status == 0, done


def test_a_solution_may_keep_its_parameters_in_another_form(opsweep):
    made = "self.w = nn.Parameter(torch.randn(40, 40){})"
    first = problem("return x @ self.w", init=made.format(""))
    second = solution("return x @ self.w.T", init=made.format(".T.contiguous()"))
    assert verify(opsweep, first, second).status == 0


@pytest.mark.parametrize("sizes", ["width=5", "depth=1", "depth=3", "shape=16x24"])
def test_a_case_line_sets_sizes(opsweep, sizes):
    options = ("--ops", layers(), "--backend", solution("return self.net(x) + self.bias", **LAYERS))
    done = opsweep("check", f"my_problem_7 {sizes}", *options)
    assert done.status == 0, done


def test_a_solution_sees_the_reduced_sizes(opsweep):
    first = problem("return x.sum(1)", "rows = 64\nwidth = 4096\nblock = 512")
    second = solution(
        "assert (block, area) == (7, x.numel()); return x.view(rows, width).sum(1)",
        "width = 4096\nblock = 7\narea = rows * width\n",
    )
    done = verify(opsweep, first, second, "--max-elements", "1000", "--suite", "example")
    assert done.status == 0, done


@pytest.mark.parametrize(
    ("reference", "kernel", "status"),
    [("x.mul_(2)", "x.mul_(2)", 0), ("x.mul_(2)", "x * 2", 0), ("x * 2", "x.mul_(2)", 1)],
)
def test_an_input_may_change_if_the_reference_changes_it(opsweep, reference, kernel, status):
    files = problem(f"return {reference}"), solution(f"return {kernel}")
    assert verify(opsweep, *files, "--suite", "example").status == status


def test_shrink_lowers_the_sizes(opsweep):
    files = problem("return x.sum(1)"), solution("return x[:, :32].sum(1)")
    options = ("--ops", files[0], "--backend", files[1], "--format", "json")
    done = opsweep("shrink", "my_problem_7", *options)
    assert re.search("rows=[12] width=3[3-5] ", json.loads(done.out)["case"])


def test_a_graph_that_is_larger_than_a_socket_buffer(opsweep):
    first = problem("return torch.stack([x * i for i in range(2000)])", "rows = 1\nwidth = 2")
    assert verify(opsweep, first, "torch", "--suite", "example").status == 0


def test_an_ordinary_backend_can_take_a_problem(opsweep):
    backend = write("b.py", "framework = 'torch'\ndef my_problem_7(x, **sizes): return x.relu()")
    assert verify(opsweep, problem("return x.relu()"), backend).status == 0


def test_a_byte_order_mark_and_crlf(opsweep):
    files = problem("return -x"), solution("return 0 - x")
    for file in map(Path, files):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert verify(opsweep, *files, "--suite", "example").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (solution("return x"), problem("return x")), "the problem comes first"),
        (lambda: (problem("return -x"),) * 2, "defines no ModelNew"),
        (lambda: (problem("return -x"), solution("return (x")), "mine.py:8: this is not Python"),
        (lambda: (problem("return -x"), solution("pass", "import absent")), "No module named"),
        (lambda: (problem("return nn.Dropout()(x)"), "torch"), "Problem.py:8: it is random"),
        (lambda: (problem("return x @ x"), "torch"), "raised RuntimeError at"),
        (lambda: (problem("return x", inputs="y"), "torch"), "raised NameError at"),
        (lambda: (problem("return -x"), "torch", "--set", "widht=3"), "did you mean 'width'"),
        (lambda: (problem("return -x"), "torch", "--set", "width=a"), "a whole number, not 'a'"),
        (lambda: (problem("return -x"), "torch", "--set", "width=-1"), "negative dimension"),
        (lambda: (problem("return -x", "#" * (9 << 20)), "torch"), "larger than the limit"),
    ],
)
def test_a_mistake_is_named(opsweep, arguments, message):
    done = verify(opsweep, *arguments())
    assert done.status == 2, done
    assert message in done.err


def test_reduced_sizes_are_ones_that_the_reference_accepts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = problem(
        "return self.norm(self.conv(x))",
        "batch_size = 4096\nC = 1536\ngroups = 24\nheight = width = 8192\nkernel = 5\nout = 2 * C",
        "torch.rand(batch_size, C, height, width)",
        "C, out, groups, kernel",
        takes="c, out, groups, kernel",
        init="self.conv, self.norm = nn.Conv2d(c, out, kernel), nn.GroupNorm(groups, out)",
    )
    found = KernelBenchProblem(Path(file), ["batch_size=3"])
    sizes = found.defaults | found.fit(20_000)
    assert (sizes["batch_size"], sizes["kernel"], sizes["height"]) == (3, 5, sizes["width"])
    reference = found.sample(sizes).reference
    assert 5000 < max(each.numel() for each in reference.tensors) <= 20_000
    assert reference.forward()(reference.tensors)[0].shape[1] == 2 * sizes["c"]


def test_loading_allocates_nothing_large_and_keeps_the_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init = "self.w = torch.randn(width, width); self.rate = torch.linspace(0, 1, 3)[1].item()"
    file = problem(
        "return x @ self.w * self.rate", HUGE, "torch.rand(batch_size, width)", init=init
    )
    state = torch.get_rng_state()
    signature = json.loads(_problems.operator_of(Path(file), ()).signature)
    assert [each["name"] for each in signature["inputs"]] == ["x", "w"]
    assert torch.equal(state, torch.get_rng_state())
