"""A worker process: runs the cases that the engine sends it, until the engine goes away."""

import faulthandler

from opsweep import _core
from opsweep._backends import open_backend

if __name__ == "__main__":
    faulthandler.enable()
    _core.serve_cases(open_backend)
