from datetime import date
from decimal import Decimal
from math import nan

import polars as pl
import pytest

from roadeta.roads import hashing
from roadeta.roads.hashing import hash_rows

DISTINCT = {
    "floats": pl.Series([None, nan, 0.0, 1.0, -1.0, 1 + 2**-52]),
    "integers": pl.Series([None, 0, 1, 2**64 - 1], dtype=pl.UInt64),
    "flags": pl.Series([None, False, True]),
    "dates": pl.Series([None, date(1970, 1, 1), date(2024, 6, 3)]),
    "decimals": pl.Series([None, Decimal(0), Decimal("1.5")]),
    "text": pl.Series([None, "", "ab", "ba", "\0", "é"]),
    "bytes": pl.Series([None, b"", b"\xff"]),
    "lists": pl.Series([None, [], [None], [0], [1, 2], [2, 1]]),
    "lists of text": pl.Series([["ab", "c"], None, ["a", "bc"], [], [""]]),
    "lines": pl.Series([[[1, 2], [3, 4]], [], None, [[1, 2], [4, 3]]], dtype=pl.List(pl.Array(pl.Float64, 2))),
    "structs": pl.Series([None, {"a": None}, {"a": 1}]),
}


def hashes(cells):
    return hash_rows(cells.to_frame()).tolist()


@pytest.mark.parametrize("kind", DISTINCT)
def test_other_values_have_other_hashes(kind):
    assert len(set(hashes(DISTINCT[kind]))) == len(DISTINCT[kind])


@pytest.mark.parametrize("kind", DISTINCT)
def test_a_rows_hash_does_not_depend_on_the_other_rows(kind, monkeypatch):
    together = hashes(DISTINCT[kind])
    monkeypatch.setattr(hashing, "ROWS_AT_ONCE", 1)
    assert hashes(DISTINCT[kind].reverse()) == together[::-1]


def test_how_a_value_is_stored_does_not_matter():
    assert hashes(pl.Series([-0.0, -nan, 1.5], dtype=pl.Float32)) == hashes(pl.Series([0.0, nan, 1.5]))
    assert hashes(pl.Series([-1, 7], dtype=pl.Int8)) == hashes(pl.Series([-1, 7]))
    assert hashes(pl.Series(["b", "a"], dtype=pl.Categorical)) == hashes(pl.Series(["b", "a"]))
