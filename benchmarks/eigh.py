"""Times the native eigh, and prints Markdown.

    python benchmarks/eigh.py build/eigh_calls.so              # against PyTorch, JAX and LAPACK
    python benchmarks/eigh.py build/eigh_calls.so --overhead   # one large matrix
    python benchmarks/eigh.py build/eigh_calls.so --crossover  # the two native solvers

docs/operators/eigh.md describes the method.
"""

from __future__ import annotations

import argparse
import ctypes
import math
import os
import time
import timeit
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figure, save

Array = np.typing.NDArray[Any]
Solve = Callable[[], Any]

DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64, "c128": np.complex128}
ORDERS = (2, 3, 4, 8, 16, 32, 64, 128, 1024)
TARGETS = {3: 30, 8: 10, 16: 5, 32: 3}
CROSSOVER_ORDERS = (16, 32, 48, 64, 96, 128)
# Lets the previous library's idle threads stop spinning.
PAUSE_SECONDS = 0.02
TURN_SECONDS = 0.05


class Workload(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_char_p),
        ("batch", ctypes.c_int64),
        ("n", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in "awv"),
    )


def hermitian(batch: int, n: int, dtype: str) -> Array:
    random = np.random.default_rng(0)
    g = random.standard_normal((batch, n, n))
    if dtype.startswith("c"):
        g = g + 1j * random.standard_normal(g.shape)
    return np.ascontiguousarray(g + g.conj().swapaxes(1, 2), DTYPES[dtype])


def native_call(function: Any, a: Array, dtype: str, *, vectors: bool = True) -> Solve:
    def solve() -> tuple[Array, Array | None]:
        w = np.empty(a.shape[:2], a.real.dtype)
        v = np.empty_like(a) if vectors else None
        pointers = (None if each is None else each.ctypes.data for each in (a, w, v))
        function(ctypes.byref(Workload(dtype.encode(), *w.shape, *pointers)))
        return w, v

    return solve


def verify(name: str, a: Array, results: Iterable[Any]) -> float:
    """Returns the worst relative residual, in units of epsilon. Exits if a result is wrong."""
    w, v = (np.asarray(each, np.float64) for each in results)
    n, eps = a.shape[-1], np.finfo(a.dtype).eps
    norms = np.linalg.norm(a, axis=(1, 2))
    residual = (np.linalg.norm(a @ v - v * w[:, None], axis=(1, 2)) / norms).max() / eps
    overlap = np.abs(v.swapaxes(1, 2) @ v - np.eye(n)).max() / eps
    if not (residual < 80 and overlap < 10 * n and (np.diff(w) >= 0).all()):
        raise SystemExit(f"{name} is wrong at n = {n}: residual {residual}, overlap {overlap}")
    return float(residual)


def fastest_seconds(
    calls: Mapping[str, Solve], rounds: int, turn: float = TURN_SECONDS, pause: float = 0
) -> dict[str, float]:
    """The calls take turns, so that a disturbance cannot fall on one alone."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            deadline = time.perf_counter() + turn
            while (start := time.perf_counter()) < deadline:
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: object) -> None:
    print_row(*cells)
    print_row(*["---:"] * len(cells))


def figure(value: float) -> str:
    return f"{value:#.3g}" if value < 100 else f"{value:,.0f}"


def contestants(native: ctypes.CDLL, a: Array) -> dict[str, Solve]:
    import jax
    import torch

    loop = native_call(native.run_lapack_loop, a, "f32")
    jax_eigh = jax.jit(lambda x: jax.numpy.linalg.eigh(x, symmetrize_input=False))
    jax_a, torch_a = jax.device_put(a), torch.from_numpy(a)

    def lapack() -> tuple[Array, Array]:
        w, rows = loop()
        return w, rows.swapaxes(1, 2)

    return {
        "opsweep": native_call(native.run_opsweep, a, "f32"),
        "LAPACK loop": lapack,
        "PyTorch": lambda: torch.linalg.eigh(torch_a),
        "JAX": lambda: jax.block_until_ready(jax_eigh(jax_a)),
    }


def compare_with_peers(native: ctypes.CDLL, options: argparse.Namespace) -> None:
    import jax
    import torch

    torch.set_num_threads(options.threads)
    print(f"PyTorch {torch.__version__}, JAX {jax.__version__}. Microseconds for each matrix.\n")
    peers = ("LAPACK loop", "PyTorch", "JAX")
    print_heading("n", "Batch", "opsweep", *peers, "Over the fastest", "Residual", "LAPACK's")
    figures = []
    for n in options.orders or ORDERS:
        batch = max(2**20 // n**2, 1)
        a = hermitian(batch, n, "f32")
        calls = contestants(native, a)
        residuals = {name: verify(name, a, call()) for name, call in calls.items()}
        seconds = fastest_seconds(calls, options.rounds, pause=PAUSE_SECONDS)
        speedup = min(seconds[name] for name in peers) / seconds["opsweep"]
        if n in TARGETS:
            title = f"eigh, n = {n}: over LAPACK, PyTorch and JAX"
            figures.append(Figure(title, {f"batch {batch}": speedup}, least_target=TARGETS[n]))
        print_row(
            n,
            f"{batch:,}",
            *(figure(seconds[name] / batch * 1e6) for name in ("opsweep", *peers)),
            figure(speedup) + "x",
            *(f"{residuals[name]:.1f}" for name in ("opsweep", "LAPACK loop")),
        )
    save(figures, options.figures)


def measure_overhead(native: ctypes.CDLL, options: argparse.Namespace) -> None:
    """Long calls vary more than they differ, so each is compared with its neighbour in time."""
    print_heading("n", "Time over LAPACK's: median", "Quartiles")
    figures = []
    for n in options.orders or ORDERS[-1:]:
        a = hermitian(1, n, "f32")
        calls = [
            ("opsweep", native_call(native.run_opsweep, a, "f32")),
            ("lapack", native_call(native.run_lapack_loop, a, "f32")),
        ]
        verify("opsweep", a, calls[0][1]())
        ratios = []
        for _ in range(10 * options.rounds):
            calls.reverse()
            seconds = {name: timeit.timeit(call, number=1) for name, call in calls}
            ratios.append(seconds["opsweep"] / seconds["lapack"])
        low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        print_row(n, f"{median:.3f}", f"{low:.3f} to {high:.3f}")
        title = f"eigh, n = {n}: over bare LAPACK"
        figures.append(Figure(title, {"one matrix": 1 / median}, least_target=1 / 1.05))
    save(figures, options.figures)


def find_crossover(native: ctypes.CDLL, options: argparse.Namespace) -> None:
    print(f"The time of {options.batch} matrices in lanes, over that of one matrix in LAPACK.\n")
    orders = options.orders or CROSSOVER_ORDERS
    print_heading("dtype", "Vectors", *(f"n = {n}" for n in orders))
    for vectors in (True, False):
        for dtype in DTYPES:
            ratios = []
            for n in orders:
                a = hermitian(options.batch, n, dtype)
                calls = {
                    "lanes": native_call(native.run_lane_solver, a, dtype, vectors=vectors),
                    "lapack": native_call(native.run_lapack_solver, a, dtype, vectors=vectors),
                }
                seconds = fastest_seconds(calls, options.rounds, turn=0.002)
                ratios.append(f"{seconds['lanes'] / seconds['lapack'] * options.batch:.1f}")
            print_row(dtype, "yes" if vectors else "no", *ratios)


def keep_freed_memory() -> None:
    """Every call allocates its results. This spares all libraries the page faults."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**30)
    libc.mallopt(mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times the native eigh.")
    parser.add_argument("library", type=Path, help="the built eigh_calls.so")
    parser.add_argument("--orders", type=int, nargs="+", metavar="N")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--instruction-set", default="")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--overhead", action="store_true", help="of one matrix, over bare LAPACK")
    mode.add_argument("--crossover", action="store_true", help="on one thread")
    parser.add_argument("--batch", type=int, default=8, help="for --crossover")
    parser.add_argument("--figures", type=Path, help="save the ratios here, for performance.py")
    options = parser.parse_args()
    if options.crossover:
        options.threads = 1
    else:
        # JAX sizes its pool by the processors that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    os.environ.setdefault("KMP_BLOCKTIME", "5")
    keep_freed_memory()

    native = ctypes.CDLL(str(options.library.resolve()))
    native.configure.restype = ctypes.c_char_p
    description = native.configure(options.threads, options.instruction_set.encode()).decode()
    print(f"Threads: {options.threads}; {description}.")
    if options.overhead:
        measure_overhead(native, options)
    elif options.crossover:
        find_crossover(native, options)
    else:
        compare_with_peers(native, options)


if __name__ == "__main__":
    main()
