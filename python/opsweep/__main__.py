"""The opsweep command."""

import os
import sys

from opsweep import _core
from opsweep._sweep import worker_command


def main() -> int:
    return _core.run_command_line([os.fsencode(word) for word in sys.argv[1:]], worker_command())


if __name__ == "__main__":
    sys.exit(main())
