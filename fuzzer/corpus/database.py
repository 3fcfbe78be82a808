"""A connection to a corpus file: how it is opened and shared, and what its errors mean."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from fuzzer.corpus.format import APPLICATION_ID, FORMAT
from fuzzer.errors import CorpusError

MEMORY = Path(":memory:")
MOST_WAL_BYTES = 16 << 20

_BUSY_SECONDS = 30
_CHECKPOINT_SECONDS = 0.25  # Our own readers are done by then. Another program's may never be.
# By SQLite's own texts, since Python 3.10 does not give its codes.
_BUSY = "database is locked"
_REMEDIES = {
    "database or disk is full": "free some space; all that was stored before is intact",
    "disk I/O error": "the disk may be full or failing; all that was stored before is intact",
    "attempt to write a readonly database": "it or its folder is write-protected",
    _BUSY: f"another program has held it for {_BUSY_SECONDS} s",
    "database disk image is malformed": "it is damaged; the sqlite3 shell's .recover may save its findings",
}

Row = dict[str, Any]


class Database:
    """Safe to use from any thread. A file that is not ours, or is newer than we are, is left untouched."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        """Unless `read_only` or write-protected, a missing or empty file is created and an old one is upgraded."""
        self.path, self._lock = path, threading.RLock()
        with self._explained():
            if path.is_dir():
                raise CorpusError(
                    f"{path} is a folder, not an npufuzz corpus: name a file, such as {path / 'corpus.db'}"
                )
            self._wal = Path(f"{os.path.realpath(path)}-wal")
            is_protected = path.exists() and not all(map(_is_writable, (path, self._wal.parent)))
            read_only |= is_protected
            if not read_only:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = self._connect(read_only, is_protected)
            try:
                if self._format() < FORMAT:
                    self._upgrade(in_memory=read_only)
                self._connection.execute("PRAGMA foreign_keys = ON")
                self._connection.execute(f"PRAGMA journal_size_limit = {MOST_WAL_BYTES // 4}")
                self._connection.execute(f"PRAGMA query_only = {read_only}")
            except BaseException:
                self._connection.close()
                raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, sql: str, *values: object) -> list[Row]:
        with self._lock, self._explained():
            cursor = self._connection.execute(sql, values)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def column(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return [value for (value,) in self._connection.execute(sql, values)]

    def execute(self, sql: str, *values: object) -> int:
        """Inside `writing`. Returns the number of rows that it changed."""
        with self._explained():
            return self._connection.execute(sql, values).rowcount

    def insert(self, table: str, row: Mapping[str, object], conflict: str = "ABORT") -> int:
        sql = f"INSERT OR {conflict} INTO {table} ({', '.join(map(_quoted, row))}) VALUES ({', '.join('?' * len(row))})"
        return self.execute(sql, *map(_stored, row.values()))

    def update(self, table: str, identifier: object, changes: Mapping[str, object]) -> None:
        sql = f"UPDATE {table} SET {', '.join(f'{_quoted(name)} = ?' for name in changes)} WHERE id = ?"
        self.execute(sql, *map(_stored, changes.values()), identifier)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """All that is read inside is of one moment."""
        with self._transaction("BEGIN"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. It takes the write lock at its start, so that it never fails halfway for another writer."""
        with self._lock:
            with self._transaction("BEGIN IMMEDIATE"):
                yield
            if not self._connection.in_transaction:
                self._bound_wal()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute(begin)
            with self._connection:
                yield

    def _bound_wal(self) -> None:
        """Readers that overlap keep SQLite from ever starting its log again. The commit stands whatever happens."""
        with suppress(OSError, sqlite3.Error):
            if self._wal.stat().st_size > MOST_WAL_BYTES:
                self._connection.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_SECONDS * 1000:.0f}")
                try:
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                finally:
                    self._connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def _connect(self, read_only: bool, is_protected: bool) -> sqlite3.Connection:
        mode = "mode=rw" if read_only else "mode=rwc"  # Only a connection that may write tidies the log away.
        if read_only and self._wal.exists():
            mode = "mode=ro"  # It is in use, or its writer was killed: read the log, and leave it be.
        elif is_protected:
            mode = "immutable=1"  # Anything else would create a log.
        name = str(MEMORY) if self.path == MEMORY else f"{self.path.absolute().as_uri()}?{mode}"
        return sqlite3.connect(name, timeout=_BUSY_SECONDS, check_same_thread=False, uri=True)

    def _format(self) -> int:
        # SQLite takes a file of one byte for an empty one, and would write over it.
        if self.path.is_file() and self.path.stat().st_size == 1:
            raise self._not_sqlite()
        # One statement, so that another process that is creating the file is seen either before or after.
        identifier, version, objects = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if identifier != APPLICATION_ID and (identifier or objects or version):
            raise CorpusError(f"{self.path} is not an npufuzz corpus: it is another program's database")
        if version and max(version, *self.column("SELECT count(*) FROM _sqlite_migrations")) > FORMAT:
            raise CorpusError(
                f"{self.path} comes from a newer version of npufuzz (this one reads format {FORMAT}): upgrade"
            )
        return int(version)

    def _upgrade(self, in_memory: bool) -> None:
        from fuzzer.corpus import schema  # Slow to import, and seldom needed.

        if in_memory:
            with closing(self._connection) as original:
                self._connection = sqlite3.connect(MEMORY, check_same_thread=False)
                original.backup(self._connection)
        self._enable_wal()
        with self.writing():
            schema.migrate(self._connection)

    def _enable_wal(self) -> None:
        """When two processes try this at once, SQLite refuses one without waiting."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if str(error) != _BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError, OverflowError) as error:
            if str(error) == "file is not a database":
                raise self._not_sqlite() from None
            remedy = f" ({_REMEDIES[str(error)]})" if str(error) in _REMEDIES else ""
            raise CorpusError(f"cannot use the corpus {self.path}: {error}{remedy}") from None

    def _not_sqlite(self) -> CorpusError:
        return CorpusError(f"{self.path} is not an npufuzz corpus: it is not an SQLite file")


def with_json(row: Row, *columns: str) -> Row:
    return {**row, **{column: json.loads(row[column]) for column in columns}}


def _is_writable(path: Path) -> bool:
    """Root may write anywhere, but a file that nobody may write was meant to stay as it is."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def _quoted(name: str) -> str:
    """A merge takes the names of columns from another file."""
    return '"' + name.replace('"', '""') + '"'


def _stored(value: object) -> object:
    return json.dumps(value) if isinstance(value, dict | list | tuple) else value
