"""No green run for an operator that is absent, misspelt, declined or unjudged."""

import json
import sys
import types
from xml.etree import ElementTree

import pytest

import opsweep
from opsweep._backends.misspellings import near_keywords, near_operator_names

RELU = "def relu(x): return opsweep.ops.relu(x)\n"
ONLY_EMPTY = """
def neg(x):
    if x.size:
        raise NotImplementedError("to do")
    return x
"""
SMALL = {"suites": "shapes", "overrides": {"shape": ["0", "5"]}, "isolate": False}


@pytest.fixture(autouse=True)
def _forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("kernels", "neighbour", "library"):
        sys.modules.pop(name, None)


def module_of(source):
    module = types.ModuleType("kernels")
    exec(source, vars(module))
    return module


@pytest.mark.parametrize(
    ("source", "targets", "reason"),
    [
        (RELU, ["relu", "neg"], "no case of neg was judged: kernels.py has no neg"),
        (RELU + ONLY_EMPTY, ["relu", "neg"], "no non-empty case of neg was judged: to do"),
        (RELU + ONLY_EMPTY, ["relu", "ne?"], "no non-empty case of neg was judged: to do"),
        (
            RELU + ONLY_EMPTY.replace("x.size", "x.size > 1").replace("return x", "return -x"),
            ["relu", "ne?"],
            "no case of neg with more than one element was judged: to do",
        ),
        (
            RELU + "def neg(x): raise NotImplementedError('to do')",
            ["relu", "ne?"],
            "no case of neg was judged: to do",
        ),
    ],
)
def test_an_unjudged_operator_keeps_a_sweep_from_passing(backend_file, source, targets, reason):
    shapes = {"shape": ["0", "5", *(["1"] if "> 1" in source else [])]}
    results = opsweep.sweep(backend_file(source), *targets, **SMALL | {"overrides": shapes})
    assert (results.passed, results.failures, results.unjudged) == (False, [], (reason,))
    with pytest.raises(AssertionError, match=reason):
        results.assert_passed()


def test_a_pattern_may_match_operators_that_the_backend_lacks(backend_file):
    results = opsweep.sweep(backend_file(RELU), "relu*", **SMALL)
    results.assert_passed()
    judged = results.counts["pass"]
    assert results.coverage == (
        f"{judged} of {4 * judged} cases were judged.",
        f"{3 * judged} need features that the backend does not declare: "
        f"other operators ({3 * judged})",
    )


def test_an_unexpected_refusal_stands_apart_from_unclaimed_abilities(backend_file):
    source = """
        def relu(x):
            if x.size == 2:
                raise NotImplementedError("not two")
            return opsweep.ops.relu(x)
    """
    cases = ["shape=3", "shape=2", "layout=tile", "shard=height", "out.offset=1"]
    results = opsweep.sweep(backend_file(source), *(f"relu {each}" for each in cases))
    assert repr(results).splitlines()[1:] == [
        "1 of 5 cases were judged.",
        "3 need features that the backend does not declare: "
        "out parameter (1), shards (1), tiles (1)",
        "1 unsupported: not two",
    ]


@pytest.mark.parametrize(
    ("case", "reason"),
    [("celu alpha=0", "alpha"), ("celu shape=0", "all empty"), ("celu shape=7", "skipped: hangs")],
)
def test_invalid_empty_and_skipped_cases_earn_nothing(tmp_path, case, reason):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\nbackend = "cpu"\nwhen = "op = celu and elements = 7"\nskip = true\n'
        'reason = "hangs"\n'
    )
    results = opsweep.sweep("cpu", "relu shape=3", case, known=rules, isolate=False)
    [text] = results.unjudged
    assert "case of celu was judged" in text
    assert reason in text


def declining_above(limit):
    def kernel(op):
        def call(x):
            if x.size > limit:
                raise NotImplementedError("one block only")
            return getattr(opsweep.ops, op)(x)

        return call

    return {op: kernel(op) for op in ("abs", "ceil", "floor", "neg", "relu", "sign", "trunc")}


def test_a_size_limit_passes_and_the_summary_says_what_was_never_judged(tmp_path, python):
    def sweep(limit, *ops, **more):
        cases = [f"{op} shape={length}" for op in ops for length in (3, 4096, 70000, 5001)]
        results = opsweep.sweep(declining_above(limit), *cases, isolate=False, **more)
        results.assert_passed()
        return results.coverage[2:]

    line = "No case of neg with more than 4096 elements was judged, though some have 70000."
    assert sweep(5000, "neg", db=tmp_path / "opsweep.db") == (line,)
    assert sweep(70000, "neg") == ()
    many = sweep(5000, *declining_above(0))
    assert many[3::2] == (line, "Nor were the largest cases of 2 more operators.")
    python("-m", "opsweep", "report", "--html=report.html")
    assert line in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("targets", "more", "op"),
    [
        (["relu"], ["--max-elements=1"], "relu"),
        (["ne?"], ["--max-elements=1000", "--suite=large"], "neg"),
        (["relu shape=3", "neg"], ["--max-elements=1000", "--set=shape=2000"], "neg"),
    ],
)
def test_max_elements_must_leave_something_of_each_operator(python, targets, more, op):
    done = python("-m", "opsweep", "run", *targets, *more)
    assert done.returncode == 2
    assert f"leaves no case of {op} with more than one element" in done.stderr


def test_a_check_of_an_empty_case_passes():
    assert opsweep.check("relu shape=0", isolate=False)


def test_a_suite_that_a_named_operator_lacks_is_an_error():
    with pytest.raises(opsweep.Error, match="leaves no case of floor_bw"):
        opsweep.sweep("cpu", "bundled:sharded_backward", "floor_bw", suites="exponential")


def test_every_front_end_agrees(tmp_path, backend_file, python):
    def status(*arguments):
        done = python("-m", "opsweep", *arguments)
        assert ("no non-empty case of neg" in done.stderr) == (done.returncode == 2)
        return done.returncode

    def errors(name):
        return [each.get("message") for each in ElementTree.parse(tmp_path / name).iter("error")]

    cases = [f"{op} shape={length}" for op in ("relu", "neg") for length in (0, 3)]
    cases += ["--backend", backend_file(RELU + ONLY_EMPTY)]
    expected = ["no non-empty case of neg was judged: to do"]
    for more in ([], ["--resume"]):
        assert status("run", *cases, *more, "--junit=run.xml") == 2
        assert errors("run.xml") == expected
    assert status("bench", *cases, "--db=bench.db", "--rounds=3") == 2
    assert [status("run", *cases, f"--part={i}/2", f"--db={i}.db") for i in (1, 2)] == [0, 0]
    assert status("merge", "1.db", "2.db", "--db=all.db") == 2
    assert status("report", "--db=all.db", "--junit=all.xml", "--html=all.html") == 0
    assert errors("all.xml") == expected
    assert json.dumps(["neg", *expected], separators=",:") in (tmp_path / "all.html").read_text()


@pytest.mark.parametrize("targets", [["relu", "relu_bw"], ["relu*"], []])
def test_a_misspelt_operator_is_an_error_with_a_suggestion(backend_file, targets):
    source = RELU + "def relu_bwd(grad, x): ...\n"
    backend = backend_file(source) if targets else module_of("import opsweep\n" + source)
    with pytest.raises(opsweep.Error, match="has relu_bwd, but no relu_bw; did you mean 'relu_bw'"):
        opsweep.sweep(backend, *targets)
    assert opsweep.sweep(backend, "relu", **SMALL)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        *((name, "relu_bw") for name in ("relu_backward", "ReluBackward", "relubw", "relu_wb")),
        *((name, "relu_bw") for name in ("relu_grad", "grad_relu", "reul_bw", "rellu_bwd")),
        ("relu_fwd", "relu"),
        ("ReLU", "relu"),
        ("sigmiod", "sigmoid"),
        ("softplu", "softplus"),
        ("logsigmoid", "log_sigmoid"),
        ("hard_swish_bw", "hardswish_bw"),
    ],
)
def test_usual_misspellings_are_found(name, op):
    assert near_operator_names(module_of(f"def {name}(*operands): ...")) == {op: (name, True)}


@pytest.mark.parametrize(
    "source",
    [
        "from numpy import *",
        "from math import *\nfrom operator import *\nfrom statistics import *",
        "relu = exp = exp2 = lambda x: x",
        "prelu = glu = sinc = gelu2 = tanhf = exp10 = softmax = mix = mean = lambda *x: x",
        "def _relu_bwd(grad, x): ...",
        "def relu_bw(grad, x): ...\ndef relu_bwd(grad, x): ...",
        "def relu_kernel(x): ...\ndef test_relu(): ...\ndef main(): ...",
        "def sigmoid_grad(grad, x): ...\ndef silu_bw(grad, x): return sigmoid_grad(grad, x)",
        "def sigmoid_grad(x): ...",
        "class ReLU: ...",
    ],
)
def test_helpers_imports_and_other_functions_are_no_mistake(source):
    assert not any(near.is_mistake for near in near_operator_names(module_of(source)).values())


def test_what_may_be_a_helper_is_still_suggested_for_a_named_operator(backend_file):
    source = RELU + "def neg_fwd(x): ...\ndef neg_bw(grad, x): return neg_fwd(grad)"
    [text] = opsweep.sweep(backend_file(source), "relu", "neg", **SMALL).unjudged
    assert text.endswith("has no neg; should neg_fwd be named neg?")


@pytest.mark.parametrize("more", ["", ", **others"])
def test_a_misspelt_attribute_is_an_error_where_a_case_sets_it(backend_file, more):
    path = backend_file(f"def div(a, b, *, round_mode=None{more}): return opsweep.ops.div(a, b)")
    with pytest.raises(opsweep.Error, match=r"takes round_mode, .* did you mean 'rounding_mode'"):
        opsweep.sweep(path, "div")
    assert opsweep.check("div shape=3", path, isolate=False)


def test_a_function_that_swallows_an_attribute_is_judged_on_it(backend_file):
    path = backend_file("def div(a, b, **others): return opsweep.ops.div(a, b)")
    assert opsweep.check("div shape=9 rounding_mode=floor", path, isolate=False).kind == "value"


@pytest.mark.parametrize(
    ("op", "parameters", "keywords"),
    [
        ("div", "a, b, mode=None", ["rounding_mode"]),
        ("div", "a, b, roundingMode=None", ["rounding_mode"]),
        ("elu", "x, alpah=1", ["alpha"]),
        ("gelu", "x, approx='none'", ["approximate"]),
        ("clamp", "x, min_val=None, max_value=None", ["min", "max"]),
        ("batch_norm_train", "x, s, b, epsilon=0, running_varr=None", ["running_var", "eps"]),
        ("div", "mode, rounding, *, block_size=64, out=None", []),
        ("clamp", "x, min=None", []),
        ("batch_norm_train", "x, s, b, *, eps, momentum, training=True, max_iter=3", []),
    ],
)
def test_near_keywords(op, parameters, keywords):
    function = eval(f"lambda {parameters}: None")
    assert list(near_keywords(opsweep._core.signatures()[op], function)) == keywords


def test_backends_lists_the_operators_of_a_file(backend_file, opsweep_json):
    path = backend_file(RELU + ONLY_EMPTY + "def relu_bwd(grad, x): ...")
    [found] = opsweep_json("backends", path)[1]
    assert found["operators"] == ["neg", "relu"]
    assert "relu_bwd" in found["misspellings"][0]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("raise NotImplementedError('no')", "unsupported"),
        ("import neighbour; neighbour.refuse()", "unsupported"),
        ("import library; library.refuse()", "fail"),
        ("import numbers; numbers.Complex.conjugate(x)", "fail"),
        # Compiled code raises this one.
        ("memoryview(np.zeros((2, 2)))[0]", "fail"),
    ],
)
def test_only_the_backends_own_code_declines(tmp_path, backend_file, monkeypatch, body, status):
    refusing = "def refuse(): raise NotImplementedError('no')"
    backend_file(refusing, "neighbour.py")
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(backend_file(refusing, "site-packages/library.py").parent)
    result = opsweep.check("neg shape=3", backend_file(f"def neg(x): {body}"), isolate=False)
    assert result.status == status
    if status == "fail":
        assert result.kind == "error"
        assert "to decline the case, raise NotImplementedError" in result.reason


def test_a_function_may_decline_what_its_library_lacks():
    def neg(x):
        try:
            return memoryview(x)[0]
        except NotImplementedError as error:
            raise NotImplementedError("vectors only") from error

    assert opsweep.check("neg shape=2x2", neg).reason == "vectors only"


def test_an_operator_inside_a_class_is_a_mistake_unless_the_class_is_a_helper():
    holder = (
        "class Gradients:\n @staticmethod\n def tanh_bw(grad, x): ...\n def neg(self, x): ...\n"
    )
    assert near_operator_names(module_of(holder)) == {"tanh_bw": ("Gradients.tanh_bw", True)}
    assert near_operator_names(module_of(holder + "def tanh(x): Gradients")) == {}


@pytest.mark.parametrize(
    ("body", "case", "kind"),
    [
        ("np.sqrt(x, out=out, where=x >= 0)", "sqrt input=normal", "unwritten"),
        (
            "np.divide(grad / 2, np.sqrt(x), out=out, where=~(x < 0))",
            "sqrt_bw input=normal",
            "unwritten",
        ),
        ("np.divide(grad / 2, np.sqrt(x), out=out)", "sqrt_bw input=normal", None),
        ("out[...] = np.exp2(x) * 2", "exp2 low=-129 high=-128 input=uniform", "range"),
        ("out[...] = np.exp2(x / 2) ** 2", "exp2 low=-149 high=-126 input=uniform", None),
        ("out[...] = x / np.float32(np.pi) * 180", "rad2deg input=patterns dtype=f32", None),
    ],
)
def test_an_allowance_does_not_excuse_a_missing_or_enlarged_result(backend_file, body, case, kind):
    op = case.split()[0]
    operands = "grad, x" if op.endswith("_bw") else "x"
    source = f"import numpy as np\nnp.seterr(all='ignore')\ndef {op}({operands}, *, out): {body}"
    assert opsweep.check(f"{case} shape=64", backend_file(source)).kind == kind


def test_a_rule_for_a_changed_input_does_not_hide_wrong_results(backend_file, tmp_path):
    def status(result, *kinds):
        backend = backend_file(f"def square(x):\n x[...] = abs(x)\n return {result}")
        rule = "[[rule]]\nbackend = '*'\nwhen = 'always'\nreason = 'old'\nkind = '{}'\n"
        (tmp_path / "k.toml").write_text("".join(map(rule.format, kinds)))
        return opsweep.check("square shape=9", backend, known=tmp_path / "k.toml").status

    assert status("x * x", "input-changed") == "known"
    assert status("x * 2", "input-changed") == "fail"
    assert status("x * 2", "value") == "fail"
    assert status("x * 2", "input-changed", "value") == "known"


@pytest.mark.parametrize(
    ("body", "case"),
    [
        ("np.divide(grad / 2 * 1.001, np.sqrt(x), out=out, where=FAULT)", "sqrt_bw input=normal"),
        ("out[...] = np.where(FAULT, -x * 1.001, x)", "neg"),
    ],
)
def test_a_rule_for_an_approximation_hides_no_later_check(backend_file, tmp_path, body, case):
    rules = tmp_path / "known.toml"
    rules.write_text(
        '[[rule]]\nbackend = "*"\nwhen = "always"\nkind = "value"\nmax_rel_error = 0.002\n'
        'reason = "approximate"'
    )
    op = case.split()[0]
    operands, fault = ("x", "np.empty(x.shape, bool)") if op == "neg" else ("grad, x", "~(x < 0)")

    def status(mask):
        source = f"import numpy as np\nnp.seterr(all='ignore')\ndef {op}({operands}, *, out): "
        backend = backend_file(source + body.replace("FAULT", mask))
        return opsweep.check(f"{case} shape=67", backend, known=rules).status

    assert (status("True"), status(fault)) == ("known", "fail")
