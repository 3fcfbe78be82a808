"""The folder that a report shares with other files. Only a file that bears the mark is ever replaced or removed."""

import re
from collections.abc import Collection
from pathlib import Path

from fuzzer.errors import NpufuzzError

_MARK = "Written by npufuzz report, which will replace or remove this file."
_OPENINGS = {
    ".html": f"<!-- {_MARK} -->\n",
    ".md": f"<!-- {_MARK} -->\n\n",
    ".xml": f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {_MARK} -->\n',
    ".css": f"/* {_MARK} */\n",
    ".js": f"/* {_MARK} */\n",
}
_MARK_WITHIN = 200  # Bytes of a file's start.
_PAGE_FOLDERS = ("findings", "runs")
_PAGE_NAME = re.compile(r"[0-9a-f]+\.html")  # A copy that a user saved under another name is the user's.


class Folder:
    def __init__(self, root: Path, names: Collection[str]) -> None:
        """Checks every name before anything is written."""
        self._root = root
        self._paths = {root / name for name in names}
        folders = sorted({path.parent for path in self._paths})
        for folder in folders:
            if folder.exists() and not folder.is_dir():
                raise NpufuzzError(f"{folder} is a file, where the report needs a folder: name another with --output")
            if folder != root and folder.is_symlink():
                raise NpufuzzError(f"{folder} is a link out of the report's folder: name another with --output")
        for path in sorted(self._paths):
            if path.is_symlink() or (path.exists() and not _is_ours(path)):
                raise NpufuzzError(f"{path} is not from an npufuzz report: move it, or name another --output folder")
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, text: str) -> None:
        path = self._root / name
        path.write_text(_OPENINGS[path.suffix] + text, encoding="utf-8")

    def remove_stale_pages(self) -> None:
        for folder in (self._root / name for name in _PAGE_FOLDERS):
            for path in [] if folder.is_symlink() else list(folder.glob("*.html")):
                if path not in self._paths and _PAGE_NAME.fullmatch(path.name) and _is_marked(path):
                    path.unlink()


def _is_ours(path: Path) -> bool:
    """A full disk leaves an empty file."""
    return _is_marked(path) or (path.is_file() and not path.stat().st_size)


def _is_marked(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(_MARK_WITHIN)
