"""A worker runs a function in the state that the caller of sweep() has it in."""

import importlib
import sys
import textwrap
import threading

import numpy as np
import pytest

import opsweep

NEG = "neg shape=5 input=1"
HELPER = """
SIGN = -1
def negate(x):
    return SIGN * x
"""
KERNELS = """
import ctypes, dataclasses, enum, functools, threading
import numpy as np
import sign_helper
from sign_helper import negate

FAST = False
LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
HANDLES = [LIBC.malloc(1 << 22), LIBC.malloc(1 << 10)]
STATE = {"lock": threading.Lock(), "scale": 1}
TABLE = np.ones(3, np.float32)
MISSING = object()
lazy = None

class Mode(enum.Enum):
    RIGHT = 1
    WRONG = 2

@dataclasses.dataclass
class Options:
    mode: Mode = Mode.RIGHT

class Base:
    factor = 1
    @staticmethod
    def offset():
        return 0

class Engine(Base):
    def __init__(self):
        self.lock, self.gain = threading.Lock(), 1
    def __call__(self, x):
        with self.lock:
            return x * self.gain * self.factor + self.offset()

def make_scaler(by):
    def scale(x):
        return x * by
    def set_to(value):
        nonlocal by
        by = value
    return scale, set_to

@functools.lru_cache(maxsize=0)
def cached(by=1):
    return by

def spare(x, sign=-1):
    return sign * x

OPTIONS, ENGINE = Options(), Engine()
scale, set_scale = make_scaler(1)
DYNAMIC_A = 1

def neg(x, unused=MISSING, times=1):
    from sign_lazy import LATE
    assert unused is MISSING and lazy is None
    for handle in HANDLES:
        ctypes.memset(handle, 0, 16)
    x = scale(ENGINE(negate(x))) * STATE["scale"] * TABLE[1] * OPTIONS.mode.value * cached()
    return np.positive(x) * times * LATE * globals()["DYNAMIC_" + chr(65)] + FAST
"""


@pytest.fixture
def m(tmp_path, monkeypatch):
    sources = {"sign_kernels": KERNELS, "sign_helper": HELPER, "sign_lazy": "LATE = 1"}
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("sign_kernels")
    for name in sources:
        sys.modules.pop(name, None)


def test_what_cannot_be_pickled_comes_from_the_import(m):
    m.neg(np.ones(2, np.float32))
    m.unused_thread = threading.Thread()
    opsweep.check(NEG, m.neg).assert_passed()


@pytest.mark.parametrize(
    "change",
    [
        "m.FAST = True",
        "m.sign_helper.SIGN = 1",
        "m.negate = lambda x: x",
        "m.spare.__defaults__ = (1,); m.negate = m.spare",
        "import sign_lazy; sign_lazy.LATE = 2",
        "m.STATE['scale'] = 2",
        "m.TABLE[1] = 2",
        "m.OPTIONS.mode = m.Mode.WRONG",
        "m.ENGINE.gain = 2",
        "m.Base.factor = 2",
        "m.Engine.offset = lambda self: 1",
        "m.set_scale(2)",
        "m.cached.__wrapped__.__defaults__ = (2,)",
        "m.DYNAMIC_A = 2",
        "m.negate.__code__ = (lambda x: x).__code__",
        "monkeypatch.setattr(np, 'positive', np.negative)",
    ],
)
def test_a_change_that_breaks_the_callers_function_breaks_the_workers(m, monkeypatch, change):
    exec(change, {"m": m, "np": np, "monkeypatch": monkeypatch})
    assert m.neg(np.ones(1, np.float32)) != -1
    assert opsweep.check(NEG, m.neg).kind in ("value", "range")


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("None", ""),
        ("8", "1"),
        ("8", "a=1, b=2"),
        ("8, True", "1.0, (2,)"),
        ("None, True", "1, b=2"),
    ],
)
def test_a_stale_cache_is_as_stale_in_a_worker(tmp_path, monkeypatch, options, arguments):
    (tmp_path / "sign_cached.py").write_text(
        "import functools\nSIGN = -1\n"
        f"@functools.lru_cache({options})\ndef table(a=0, b=0): return {{'sign': SIGN}}\n"
        f"def neg(x): return x * table({arguments})['sign']"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("sign_cached")
    try:
        module.SIGN = 1
        module.neg(1)
        module.SIGN = -1
        assert opsweep.check(NEG, module.neg).kind == "value"
    finally:
        del sys.modules["sign_cached"]


def test_a_local_function_that_calls_a_changed_module(m):
    helper = m.sign_helper
    helper.SIGN = 1
    assert opsweep.check(NEG, lambda x: helper.negate(x)).kind == "value"


def test_a_flag_of_an_installed_package_that_the_function_calls(tmp_path, monkeypatch):
    package = tmp_path / "site-packages/sign_installed"
    package.mkdir(parents=True)
    (package / "config.py").write_text("SIGN = -1")
    (package / "__init__.py").write_text("from . import config\nflip = lambda x: config.SIGN * x")
    monkeypatch.syspath_prepend(package.parent)
    installed = importlib.import_module("sign_installed")
    installed.config.SIGN = 1
    assert opsweep.check(NEG, lambda x: installed.flip(x)).kind == "value"


def test_an_edit_to_the_file_after_its_import_is_not_what_the_caller_has(m, tmp_path):
    (tmp_path / "sign_helper.py").write_text(HELPER.replace("SIGN * x", "2 * SIGN * x"))
    opsweep.check(NEG, m.negate).assert_passed()


def test_a_change_that_cannot_be_sent_is_an_error(m):
    m.lazy = threading.Lock()
    message = r"sign_kernels.lazy is a lock, where an import gives a NoneType.*isolate=False"
    with pytest.raises(opsweep.Error, match=message):
        opsweep.check(NEG, m.neg)
