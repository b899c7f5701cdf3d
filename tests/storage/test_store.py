import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import pytest

from lm_eval_analogy import InputError
from lm_eval_analogy.storage.folders import cache_folder
from lm_eval_analogy.storage.store import Store
from tests.helpers import ROOT


def test_processes_share_the_store():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        stores = [pool.submit(Store) for _ in range(2)]
        writes = [pool.submit(stores[n % 2].result().put, {str(n): {"text": n}}) for n in range(80)]
    assert [write.result() for write in writes] == [None] * 80
    assert len(Store().get(map(str, range(100)))) == 80
    with closing(sqlite3.connect(Store().path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_store_of_format_1_opens_and_a_later_one_is_refused():
    with closing(sqlite3.connect(cache_folder() / "responses.sqlite3")) as db:
        db.executescript((ROOT / "tests/cases/store_format_1.sql").read_text())
        assert Store().get(["a", "b"]) == {"a": {"text": "Café", "tokens": 3, "truncated": False}}
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later release"):
        Store()
