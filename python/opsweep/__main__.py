"""The opsweep command."""

import os
import sys

from opsweep import _core
from opsweep._operators import catalog
from opsweep._sweep import worker_command


def main() -> int:
    arguments = [os.fsencode(word) for word in sys.argv[1:]]
    return _core.run_command_line(arguments, worker_command(), catalog.load_file)


if __name__ == "__main__":
    sys.exit(main())
