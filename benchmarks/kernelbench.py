"""Checks each KernelBench problem against itself, at reduced sizes.

    python benchmarks/kernelbench.py PATH/TO/KernelBench [--levels 1 2] [--match Softmax]

In f32, PyTorch's own result must pass, and must fail once it is multiplied by 1.01. In bf16 it
should pass, or be inconclusive where the graph is too deep for a bound that means anything.
"""

from __future__ import annotations

import argparse
import copy
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import opsweep
from opsweep._graph.reference import flatten
from opsweep._problems.kernelbench import KernelBenchProblem
from opsweep._problems.sizes import spell


class WideningWhereNeeded(TorchDispatchMode):  # type: ignore[misc]
    """PyTorch's CPU build lacks a few bf16 kernels. These compute in f32, as those of CUDA do."""

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return op(*args, **kwargs or {})
        except RuntimeError as error:
            if "not implemented for 'BFloat16'" not in str(error):
                raise
        return op(args[0].float(), *args[1:], **kwargs or {}).bfloat16()


def results_of(model: Any, inputs: list[Any]) -> list[Any]:
    """A model may change itself and its inputs."""
    own, arguments = copy.deepcopy((model, inputs))
    with WideningWhereNeeded():
        return flatten(own(*arguments))


def inputs_of(sample: Any, dtype: Any, device: str) -> list[Any]:
    inputs: list[Any] = sample.reference.arguments([x.to(device) for x in sample.cast(dtype)])[0]
    return inputs


def verdict(results: list[Any], model: Any, inputs: list[Any]) -> opsweep.Result:
    return opsweep.verify_result(results, model, inputs, raise_exception=False)


def measure(file: Path, max_elements: int, device: str) -> tuple[dict[str, str], list[str]]:
    """The outcome of each check, and remarks on those that did not go as they should."""
    try:
        problem = KernelBenchProblem(file, ())
        reduced = problem.fit(max_elements)
        sample = problem.sample(problem.defaults | reduced)
        model: Any = sample.reference.function
        inputs = inputs_of(sample, torch.float32, device)
        model.to(device)
        results = results_of(model, inputs)
        same = verdict(results, model, inputs)
        scaled = verdict([1.01 * y for y in results], model, inputs)
    except opsweep.Error as error:
        return {"f32": "random" if "is random" in str(error) else "error"}, [str(error)]

    outcomes = {"f32": same.status, "f32 x 1.01": scaled.status}
    remarks = [] if same.passed else [f"f32: {same.reason}"]
    if same.passed and scaled.status != "fail":
        # No factor changes a result whose true value is zero.
        outcomes["f32 + 0.01"] = verdict([y + 0.01 for y in results], model, inputs).status
        largest = max(each.abs().max() for each in results)
        remarks.append(f"f32: the result's largest magnitude is {largest:.2g}")
    inputs = inputs_of(sample, torch.bfloat16, device)
    try:
        narrow = verdict(results_of(model.bfloat16(), inputs), model, inputs)
        outcomes["bf16"] = narrow.status
        remarks += [] if narrow.passed else [f"bf16: {narrow.reason}"]
    except (opsweep.Error, RuntimeError) as error:  # A model may mix dtypes of its own.
        outcomes["bf16"] = "error"
        remarks.append(f"bf16: {error}")
    sizes = " ".join(f"{key}={spell(size)}" for key, size in reduced.items())
    return outcomes, [f"at {sizes or 'its own sizes'}", *remarks] if remarks else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--match", default="", help="only the files whose names contain this")
    parser.add_argument("--max-elements", type=int, default=1 << 16)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    inner = options.checkout / "KernelBench"
    root = inner if inner.is_dir() else options.checkout

    for level in options.levels:
        files = [x for x in root.glob(f"level{level}/*.py") if options.match in x.name]
        if not files and not options.match:
            parser.error(f"there are no problems in {root / f'level{level}'}")
        totals: dict[str, Counter[str]] = {}
        sharp = 0
        for file in sorted(files, key=lambda each: each.name.partition("_")[0].zfill(4)):
            start = time.perf_counter()
            outcomes, remarks = measure(file, options.max_elements, options.device)
            for check, outcome in outcomes.items():
                totals.setdefault(check, Counter())[outcome] += 1
            sharp += (outcomes["f32"], outcomes.get("f32 x 1.01")) == ("pass", "fail")
            text = ", ".join(f"{check}: {outcome}" for check, outcome in outcomes.items())
            heading = f"level{level}/{file.stem}: {text} ({time.perf_counter() - start:.1f} s)"
            print(heading, *remarks, sep="\n    ", flush=True)
        print(f"== level {level}: {sharp} of {len(files)} pass in f32 and fail when 1% off")
        for check, counts in totals.items():
            print(f"== {check}:", ", ".join(f"{n} {name}" for name, n in counts.most_common()))


if __name__ == "__main__":
    main()
