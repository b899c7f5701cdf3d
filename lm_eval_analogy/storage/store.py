"""The response store: every delivered reply, kept as JSON under a hash of what shaped it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from lm_eval_analogy.errors import InputError, RunError
from lm_eval_analogy.log import logger
from lm_eval_analogy.storage.folders import cache_folder

FORMAT_VERSION = 1
UNFINISHED = "unfinished"


class Store:
    """Safe for several processes. It keeps SQLite's rollback journal, as WAL fails on NFS."""

    def __init__(self) -> None:
        self._failed = False
        self.path = cache_folder() / "responses.sqlite3"
        with self._transaction("IMMEDIATE") as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format {version}, from a later release. Upgrade "
                    "lm_eval_analogy, or point ANALOGY_CACHE_DIR at another folder."
                )
            if not version:
                db.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=600, isolation_level=None)) as db:
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise RunError(
                f"The response store {self.path} cannot be used: {error}. Free some space, move "
                "the file away, or point ANALOGY_CACHE_DIR at another folder."
            ) from error

    def get(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        """The replies of those keys that are stored."""
        with self._transaction("DEFERRED") as db:
            rows = db.execute(
                "SELECT key, reply FROM replies WHERE key IN (SELECT value FROM json_each(?))",
                [json.dumps(list(keys))],
            ).fetchall()
        return {key: json.loads(reply) for key, reply in rows}

    def adopt(self, former: Mapping[str, str]) -> None:
        """Move what release 0.1 stored under the values to the keys, where those are still free.

        Its keys covered less, and a hash can be made anew only when its parts are at hand.
        """
        with self._transaction("IMMEDIATE") as db:
            db.executemany("UPDATE OR IGNORE replies SET key = ? WHERE key = ?", former.items())

    def put(self, replies: Mapping[str, dict[str, Any]], unfinished: bool = False) -> None:
        """An `unfinished` reply has that field until its run has written its results."""
        mark = {UNFINISHED: True} if unfinished else {}
        rows = {key: json.dumps(mark | reply) for key, reply in replies.items()}
        # In one step, because each step lets a busy thread take the interpreter's lock.
        statement = "INSERT OR REPLACE INTO replies SELECT key, value FROM json_each(?)"
        self._write(statement, [[json.dumps(rows)]])

    def finish(self, keys: Iterable[str]) -> None:
        self._write(
            "UPDATE replies SET reply = '{' || substr(reply, length(:start) + 1) "
            "WHERE key = :key AND instr(reply, :start) = 1",
            [{"start": f'{{"{UNFINISHED}": true, ', "key": key} for key in keys],
        )

    def _write(self, statement: str, rows: Iterable[Any]) -> None:
        """A store that has run out of room does not stop the run, which has the replies."""
        try:
            with self._transaction("IMMEDIATE") as db:
                db.executemany(statement, rows)
        except RunError as error:
            if not self._failed:
                logger.warning("%s The run goes on, but could not be resumed from here.", error)
            self._failed = True


class ReadOnlyStore(Store):
    def adopt(self, former: Mapping[str, str]) -> None:
        pass

    def _write(self, statement: str, rows: Iterable[Any]) -> None:
        pass
