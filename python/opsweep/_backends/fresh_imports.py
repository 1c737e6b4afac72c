"""Keeps a worker from importing stale bytecode.

Python trusts cached bytecode if the source has the same size and was changed in the same second.
A quick edit of one character would then be reported as tested, though the old code had run.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import machinery, util
from pathlib import Path
from types import CodeType


class _FreshLoader(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        with suppress(OSError):
            cache = Path(util.cache_from_source(self.path))
            changed = Path(self.path).stat().st_mtime
            # Equal times do not count: an installed package may have one time on all its files.
            if changed - 1 < cache.stat().st_mtime < changed:
                cache.unlink()
        return super().get_code(fullname)


def install() -> None:
    hook = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_FreshLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    # Replace Python's own FileFinder hook, which accepts every folder and would hide a later one.
    sys.path_hooks[:] = [
        hook if getattr(each, "__code__", None) is hook.__code__ else each
        for each in sys.path_hooks
    ]
    sys.path_importer_cache.clear()
