"""Workers get the frameworks' settings, and the state behind their wrappers."""

import sys

import jax
import pytest
import torch

import opsweep

NEG = "neg shape=5 input=1"
SIGN = -1


@torch.library.custom_op("tests::signed", mutates_args=())
def signed(x: torch.Tensor) -> torch.Tensor:
    return SIGN * x


compiled = torch.compile(lambda x: SIGN * x, backend="eager")


@jax.jit
def jitted(x):
    return SIGN * x


def both(x):
    return torch.minimum(signed(x), compiled(x))


@pytest.mark.parametrize(("function", "framework"), [(both, "torch"), (jitted, "jax")])
def test_wrappers_that_the_caller_has_run(monkeypatch, function, framework):
    function(torch.ones(2) if framework == "torch" else 1.0)
    monkeypatch.setattr(sys.modules[__name__], "SIGN", 1)
    assert opsweep.check(NEG, function, framework=framework).kind == "value"


def torch_settings():
    return (
        torch.get_default_dtype(),
        torch.backends.cuda.matmul.allow_tf32,
        torch.backends.cudnn.allow_tf32,
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch._dynamo.config.suppress_errors,
    )


def test_the_settings_of_pytorch(monkeypatch, request):
    usual = torch_settings()
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.no_grad(), torch.autocast("cpu"), torch._dynamo.config.patch(suppress_errors=True):
        chosen = torch_settings()
        assert all(a != b for a, b in zip(usual, chosen, strict=True))

        def neg(x):
            assert torch_settings() == chosen
            assert torch.backends.cuda.matmul.allow_tf32
            return -x

        opsweep.check(NEG, neg, framework="torch").assert_passed()


def test_the_settings_of_jax():
    def neg(x):
        assert (jax.config.jax_default_matmul_precision, jax.config.jax_enable_x64) == (
            "high",
            True,
        )
        return -x

    with jax.default_matmul_precision("high"), jax.enable_x64():
        opsweep.check(NEG, neg, framework="jax").assert_passed()
