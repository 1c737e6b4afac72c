"""LAPACK's eigensolvers through ctypes, from the library that the plug-in in build/ uses."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np

BUILD = Path(__file__).parents[2] / "build"
(PATH,) = re.findall(r"OPENBLAS_LIBRARY:FILEPATH=(.*)", (BUILD / "CMakeCache.txt").read_text())
# NumPy has loaded another LAPACK, whose routines must not stand in for this one's.
OPENBLAS = ctypes.CDLL(PATH, os.RTLD_DEEPBIND)


def lapack_eigh(driver, a, uplo):
    n, is_complex = len(a), a.dtype.kind == "c"
    prefix = {"f": "ssy", "d": "dsy", "F": "che", "D": "zhe"}[a.dtype.char]
    routine = getattr(OPENBLAS, f"{prefix}{driver[2:]}_")
    room = 4 * n * n + 100 * n
    # With room for the column that OpenBLAS's zgemv reads past an upper triangle.
    columns, z = np.zeros((n + 1, n), a.dtype)[:n], np.zeros_like(a)
    columns[:] = a.T
    w, zero = np.zeros(n, a.real.dtype), np.zeros(1, a.real.dtype)
    work = [np.zeros(room, a.dtype), room, *([np.zeros(room, w.dtype), room] * is_complex)]
    integer_work = [np.zeros(room, np.intc), room]
    if driver == "syevr":
        selection = [zero, zero, 1, n, zero, 0]
        arguments = [b"V", b"A", uplo.encode(), n, columns, n, *selection, w, z, n]
        arguments += [np.zeros(2 * n, np.intc), *work, *integer_work]
    else:
        arguments = [b"V", uplo.encode(), n, columns, n, w]
        arguments += work[:3] if driver == "syev" else work + integer_work
    info = np.zeros(1, np.intc)
    kept = [np.array(x, np.intc) if isinstance(x, int) else x for x in [*arguments, info]]
    routine(*(x if isinstance(x, bytes) else x.ctypes for x in kept), *[ctypes.c_size_t(1)] * 3)
    if info[0] != 0:
        return np.full_like(w, np.nan), z
    return w, (z if driver == "syevr" else columns).T
