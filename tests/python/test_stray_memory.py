"""Stray accesses by a Python kernel, to its operands and to what it allocates with NumPy."""

import ctypes
import os
import threading

import numpy as np
import pytest
from numpy import empty

import opsweep

NEG = "neg shape=1000"


def store(array, byte):
    ctypes.memset(array.ctypes.data + byte, 0, 4)


def load(array, byte):
    ctypes.string_at(array.ctypes.data + byte, 4)


def check(function, case=NEG, **options):
    return opsweep.check(case, {"neg": function}, **({"isolate": False} | options))


ALLOCATORS = {
    "empty": lambda x: empty(x.shape, x.dtype),
    "empty_like": np.empty_like,
    "zeros": lambda x: np.zeros(x.shape, x.dtype),
    "full_like": lambda x: np.full_like(x, 1),
    "copy": lambda x: x.copy(),
    "ndarray": lambda x: np.ndarray(x.shape, x.dtype),
}


@pytest.mark.parametrize("allocate", ALLOCATORS.values(), ids=ALLOCATORS)
@pytest.mark.parametrize(
    ("stray", "byte", "reason"),
    [
        (store, 4000, "wrote past the end of y, which the kernel allocated: byte 4000"),
        (store, 6048, "(end + 2048 bytes)"),
        (store, -4, "wrote before the start of y"),
        (load, 4000, "read past the end of y"),
        (load, -4, "read before the start of y"),
        (load, 3996, ""),
    ],
)
def test_an_output_that_the_kernel_allocates_is_guarded(allocate, stray, byte, reason):
    def neg(x):
        y = np.negative(x, out=allocate(x))
        stray(y, byte)
        return y

    result = check(neg)
    assert result.kind == ("overrun" if reason else None)
    assert reason in result.reason


@pytest.mark.parametrize("case", [NEG, f"{NEG} dtype=bf16", f"{NEG} input=nan", f"{NEG} input=0"])
def test_an_element_that_is_left_out_is_unwritten(case):
    def neg(x):
        y = np.empty_like(x)
        y[:-1] = -x[:-1]
        return y

    result = check(neg, case)
    assert (result.kind, result.wrong) == ("unwritten", 1)


def test_scratch_is_checked_though_it_has_been_freed():
    def neg(x):
        store(np.empty(3, np.float32), 12)
        return -x

    assert "wrote past the end of a NumPy array of the kernel's own" in check(neg).reason


def test_a_flag_that_is_never_set_is_not_always_true():
    def neg(x):
        return np.where(np.empty(x.shape, bool), -x, x)

    assert check(neg).kind == "value"


def test_a_cached_buffer_keeps_its_contents_and_blames_only_the_case_that_overruns_it():
    cache = {}

    def neg(x):
        if not cache:
            cache["signs"] = np.full(3, -1, np.float32)
        if x.size == 2:
            store(cache["signs"], 12)
        return x * cache["signs"][0]

    results = opsweep.sweep(neg, NEG, overrides={"shape": [1, 2, 3, 4]}, isolate=False)
    assert [each.kind for each in results.cases] == [None, "overrun", None, None]


def test_arrays_work_as_ever():
    def neg(x):
        many = [np.zeros(2) for _ in range(9000)]
        grown = np.arange(3)
        grown.resize(5000, refcheck=False)
        assert (sum(many).sum(), grown.sum(), np.empty(2, object)[1]) == (0, 3, None)
        thread = threading.Thread(target=many.clear)
        thread.start()
        thread.join()
        return np.fromiter((-each for each in x), x.dtype)

    check(neg).assert_passed()


def test_a_worker_survives_stray_accesses_but_not_a_loop_that_never_ends():
    def neg(x):
        print(os.getpid())
        if x.size == 2:
            load(x, 64)
        if x.size == 4:
            ctypes.memset(x.ctypes.data, 0, 1 << 40)
        if x.size == 5:
            load(x, 64)
            os.abort()
        if x.size == 6:
            ctypes.string_at(8, 1)
        if x.size == 3:
            raise ValueError
        return -x

    results = opsweep.sweep(neg, NEG, overrides={"shape": range(1, 8)}).cases
    kinds = [None, "overrun", "error", "overrun", "overrun", "crash", None]
    assert [each.kind for each in results] == kinds
    assert results[1].output.split()[0] == results[2].output.split()[0]
    assert "wrote past the end of x" in results[3].reason
    assert results[4].reason.endswith("then the worker was killed by SIGABRT (Aborted)")
    assert "in neg" in results[5].output


@pytest.mark.parametrize("byte", [lambda x: -1, lambda x: x.nbytes + -x.nbytes % 8 - 1])
def test_a_default_sweep_finds_a_dropped_load_of_a_neighbouring_element(byte):
    def neg(x):
        if x.flags.c_contiguous and x.size > 0:
            ctypes.string_at(x.ctypes.data + byte(x), 1)
        return -x

    results = opsweep.sweep(neg, suites="strides", overrides={"dtype": "f32"}, isolate=False)
    assert results.kinds.keys() == {"overrun"}


def test_an_overrun_outweighs_a_refusal():
    def neg(x):
        load(x, 8192)
        raise NotImplementedError

    assert check(neg).kind == "overrun"


@pytest.mark.parametrize("stray", ["string_at(x.ctypes.data - 4, 4)", "memset(end, 0, 1 << 40)"])
def test_the_rank_that_strays_is_named(backend_file, stray):
    path = backend_file(f"""
        from ctypes import memset, string_at
        launch = "ranks"
        def broadcast(x, *, rank, **_):
            end = x.ctypes.data + x.nbytes
            if rank == 1:
                {stray}
            return x
        """)
    result = opsweep.check("broadcast shape=5 mesh=2 input=1", path)
    assert result.kind == "overrun"
    assert result.reason.startswith("rank 1: ")


def test_running_out_of_memory_in_the_function_is_no_error():
    result = check(lambda x: np.empty(1 << 50), "neg shape=5000000 input=1")
    assert result.status == "inconclusive"
    assert "too little memory" in result.reason
