import errno
import re
import sqlite3

import polars as pl
import pytest

from roadeta.core.errors import explain


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device", "/a/b"), "disk is full.*/a/b"),
        (pl.exceptions.ComputeError("underlying IO error: No space left on device (os error 28)"), "disk is full"),
        (sqlite3.OperationalError("attempt to write a readonly database"), "ROADETA_HOME.*read-only"),
        (RuntimeError("cannot cache function 'f': no locator available for file 'f.py'"), "NUMBA_CACHE_DIR"),
    ],
)
def test_a_disk_s_fault_is_named_whatever_a_library_wraps_it_in(cause, words):
    wrapped = RuntimeError("failed")
    wrapped.__cause__ = cause
    assert explain(wrapped) == explain(cause)
    assert re.search(words, explain(wrapped))


def test_a_bug_keeps_its_traceback():
    assert explain(KeyError("lat")) is None
