"""How an exported file names the user's files and folders, so that one kept in their project works in any checkout."""

import os
from pathlib import Path

from fuzzer.targets.locate import project_root

_HELPER = """def _from_this_folder(path):
    from os.path import normpath

    return normpath(f"{__file__}/../{path}")"""


class Places:
    def __init__(self, folder: Path | None) -> None:
        """`folder` will hold the export, if that is known."""
        self._folder, self._root = folder, folder and project_root(folder)
        self.helper = ""  # The code that what has been spelt needs.

    def spelt(self, path: Path) -> str:
        """An expression for it, as a string."""
        if not (self._root and path.is_relative_to(self._root)):
            return repr(str(path))
        self.helper = _HELPER
        return f"_from_this_folder({os.path.relpath(path, self._folder)!r})"
