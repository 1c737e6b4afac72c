"""Counts the planted faults that opsweep, PCC and torch.testing.assert_close catch.

Needs PyTorch, NumPy and a build of the `test` preset. Prints Markdown.

opsweep runs the operator's default sweep. The peers get what their users give them: one 1000x1000
tensor for each operand, uniform in [-100, 100], against PyTorch's autograd in the same dtype.
Batch norm gets f32 parameters. eigh is left out: its vectors have no one golden value.
"""

import argparse
import fnmatch
import functools
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}
JUDGES = ("PCC", "assert_close", "standard", "strict")
# Far above what a case of a default sweep takes; a fault that hangs costs this much.
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Forward:
    function: Callable[..., Tensor]
    inputs: Sequence[str]
    # Not the defaults, which would hide some faults from the peers.
    attributes: str = ""


def batch_norm_goldens(op: str, load: Callable[[str], Tensor]) -> dict[str, Tensor]:
    """What a user of F.batch_norm sees: y and the running statistics, or the gradients."""
    x, scale = load("x"), load("scale")
    if op == "batch_norm_bw":
        leaves = [each.requires_grad_() for each in (x, scale, torch.zeros_like(scale))]
        y = functional.batch_norm(x, None, None, *leaves[1:], training=True, eps=0.001)
        gradients = torch.autograd.grad(y, leaves, load("grad"))
        return dict(zip(("dx", "dscale", "dbias"), gradients, strict=True))
    mean, variance, trains = load("running_mean"), load("running_var"), op == "batch_norm_train"
    y = functional.batch_norm(x, mean, variance, scale, load("bias"), trains, 0.3, 0.001)
    return {"y": y} | ({"new_running_mean": mean, "new_running_var": variance} if trains else {})


BATCH_NORM_KEYS = {
    "batch_norm_train": "running=yes momentum=0.3",
    "batch_norm_infer": "running=yes",
    "batch_norm_bw": "",
}

FORWARDS = {
    "elu_bw": Forward(lambda x: functional.elu(x, 1.5), ["x"], "alpha=1.5"),
    "celu_bw": Forward(lambda x: functional.celu(x, 1.5), ["x"], "alpha=1.5"),
    "hardtanh_bw": Forward(
        lambda x: functional.hardtanh(x, -0.75, 2.5), ["x"], "min_val=-0.75 max_val=2.5"
    ),
    "gelu_bw": Forward(functional.gelu, ["x"]),
    "silu_bw": Forward(functional.silu, ["x"]),
    "hardswish_bw": Forward(functional.hardswish, ["x"]),
    "floor_bw": Forward(torch.floor, ["x"]),
    "asinh_bw": Forward(torch.asinh, ["x"]),
    "addcmul_bw": Forward(functools.partial(torch.addcmul, value=1.5), "abc", "value=1.5"),
    "addcdiv_bw": Forward(functools.partial(torch.addcdiv, value=1.5), "abc", "value=1.5"),
    "where_bw": Forward(torch.where, ["cond", "a", "b"]),
    "lerp_bw": Forward(torch.lerp, ["a", "b", "weight"]),
}


def pcc_passes(got: Tensor, golden: Tensor) -> bool:
    """PCC >= 0.999, after the guards of tt-metal's comp_pcc."""
    if golden.isnan().all() or got.isnan().all():
        return bool(golden.isnan().all() and got.isnan().all())
    if bool(golden.any()) != bool(got.any()):
        return False
    pair = torch.stack([got.flatten(), golden.flatten()]).double().nan_to_num(0, 0, 0)
    return bool(torch.equal(pair[0], pair[1]) or torch.corrcoef(pair)[0, 1] >= 0.999)


def assert_close_passes(got: Tensor, golden: Tensor) -> bool:
    try:
        torch.testing.assert_close(got, golden)
    except AssertionError:
        return False
    return True


PEERS = {"PCC": pcc_passes, "assert_close": assert_close_passes}


@dataclass(frozen=True)
class PeerCase:
    """One kernel's answer to the peers' case."""

    # Empty if the kernel crashed, hung or damaged memory. That counts as a catch for the peers.
    results: list[Tensor]
    goldens: list[Tensor]

    def failing_peers(self) -> set[str]:
        return {
            name
            for name, passes in PEERS.items()
            if not self.results or not all(map(passes, self.results, self.goldens))
        }

    def equals(self, other: "PeerCase") -> bool:
        return bool(self.results) and all(map(torch.equal, self.results, other.results))


@dataclass(frozen=True)
class Trial:
    """A fault, in one dtype or in any."""

    fault: str
    dtype: str | None
    caught_by: set[str]
    # Whether the peers' case gave any other result than the control does.
    reached: bool


class Bench:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build = build
        self.scratch = scratch
        self.controls: dict[tuple[str, str], PeerCase] = {}

    def faults(self) -> list[dict[str, Any]]:
        listing = subprocess.check_output([self.build / "list_faults"], text=True)
        return [json.loads(line) for line in listing.splitlines()]

    def command(self, device: str, *arguments: str) -> list[str]:
        backend = f"--backend={self.build / 'faults.so'}:{device}"
        options = [backend, "--format=json", f"--timeout={TIMEOUT_SECONDS}"]
        return [str(self.build / "opsweep"), *arguments, *options]

    def sweep_fails(self, fault: str, op: str, dtype: str | None, profile: str) -> bool:
        command = self.command(fault, "run", op, f"--profile={profile}")
        command += [f"--db={self.scratch / 'runs.db'}"] + [f"--set=dtype={dtype}"] * bool(dtype)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
            assert run.stdout is not None
            # Leaving early closes the pipe, which ends the run.
            if any(json.loads(line)["status"] == "fail" for line in run.stdout):
                return True
        if run.returncode != 0:
            raise subprocess.CalledProcessError(run.returncode, command)
        return False

    def load(self, name: str, dtype: str) -> Tensor:
        tensor = torch.from_numpy(np.load(self.scratch / f"{name}.npy"))
        if tensor.ndim == 1:  # A parameter of batch norm.
            return tensor
        return tensor.bool() if name == "cond" else tensor.to(DTYPES[dtype])

    def goldens(self, op: str, dtype: str) -> dict[str, Tensor]:
        load = functools.partial(self.load, dtype=dtype)
        if op in BATCH_NORM_KEYS:
            return batch_norm_goldens(op, load)
        inputs = {name: load(name) for name in FORWARDS[op].inputs}
        leaves = {f"d{name}": t.requires_grad_() for name, t in inputs.items() if name != "cond"}
        result = FORWARDS[op].function(*inputs.values())
        gradients = torch.autograd.grad(result, list(leaves.values()), load("grad"))
        return dict(zip(leaves, gradients, strict=True))

    def peer_case(self, device: str, op: str, dtype: str) -> PeerCase:
        if op in BATCH_NORM_KEYS:
            keys = f"param.dtype=f32 eps=0.001 {BATCH_NORM_KEYS[op]}"
        else:
            keys = FORWARDS[op].attributes
        case = f"{op} shape=1000x1000 dtype={dtype} low=-100 high=100 {keys}"
        command = self.command(device, "check", case, f"--save={self.scratch}")
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode not in (0, 1):
            raise subprocess.CalledProcessError(done.returncode, command)
        goldens = self.goldens(op, dtype)
        saved = all((self.scratch / f"{name}.npy").exists() for name in goldens)
        results = [self.load(name, dtype) for name in goldens] if saved else []
        return PeerCase(results, list(goldens.values()))

    def control(self, op: str, dtype: str) -> PeerCase:
        if (op, dtype) not in self.controls:
            self.controls[op, dtype] = self.peer_case("control", op, dtype)
        return self.controls[op, dtype]

    def trial(self, fault: str, op: str, dtype: str | None) -> Trial:
        caught_by = {p for p in ("standard", "strict") if self.sweep_fails(fault, op, dtype, p)}
        reached = False
        for peer_dtype in [dtype] if dtype else DTYPES:
            case = self.peer_case(fault, op, peer_dtype)
            if not case.equals(self.control(op, peer_dtype)):
                reached = True
                caught_by |= case.failing_peers()
        return Trial(fault, dtype, caught_by, reached)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_counts(title: str, trials: Sequence[Trial]) -> None:
    counts = (sum(judge in trial.caught_by for trial in trials) for judge in JUDGES)
    print_row(title, len(trials), *counts)


def print_names(title: str, names: Iterable[str]) -> None:
    print(f"\n{title}: {', '.join(names) or 'none'}.")


def label(trial: Trial) -> str:
    return f"`{trial.fault}`" + (f" in {trial.dtype}" if trial.dtype else "")


def report(trials: Sequence[Trial], controls: dict[tuple[str, str], PeerCase]) -> None:
    print_row("Faults", "Count", *JUDGES)
    print("|---" * (2 + len(JUDGES)) + "|")
    print_counts("Tried in bf16 and in f32", [t for t in trials if t.dtype])
    print_counts(
        "Others that the peers' case reaches", [t for t in trials if not t.dtype and t.reached]
    )
    print_counts("Others that it does not reach", [t for t in trials if not (t.dtype or t.reached)])
    print_counts("All", trials)

    print()
    print_row("Fault", *JUDGES)
    print("|---" * (1 + len(JUDGES)) + "|")
    for fault in dict.fromkeys(t.fault for t in trials if t.dtype):
        own = [t for t in trials if t.fault == fault]
        cells = (", ".join(str(t.dtype) for t in own if j in t.caught_by) or "-" for j in JUDGES)
        print_row(f"`{fault}`", *cells)

    print_names("Not reached by the peers' case", (label(t) for t in trials if not t.reached))
    for judge in JUDGES:
        tried = (t for t in trials if t.reached or judge not in PEERS)
        print_names(
            f"Reached, but missed by {judge}", (label(t) for t in tried if judge not in t.caught_by)
        )
    for peer in PEERS:
        rejected = (key for key, case in controls.items() if peer in case.failing_peers())
        print_names(
            f"Controls that {peer} rejects", (f"`{op}` in {dtype}" for op, dtype in rejected)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--ops", default="*", help="a pattern for the operators to count")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(build, Path(scratch))
        trials = [
            bench.trial(fault["name"], fault["op"], dtype)
            for fault in bench.faults()
            if fnmatch.fnmatch(fault["op"], arguments.ops)
            and fault["op"] in FORWARDS | BATCH_NORM_KEYS
            for dtype in fault["dtypes"] or [None]
        ]
    print(f"PyTorch {torch.__version__}\n")
    report(trials, bench.controls)


if __name__ == "__main__":
    main()
