import numpy as np
import pytest

from roadeta.roads.hours import from_row, read_hours, to_rows, write_hours


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("24/7", "Mo-Su 00:00-24:00"),
        ("6:00 - 20:00", "Mo-Su 06:00-20:00"),
        ("Sa, Su", "Sa-Su 00:00-24:00"),
        ("Sa-Mo 10-12", "Mo 10:00-12:00; Sa-Su 10:00-12:00"),
        ("Mo-Fr 07:00-09:00, 16:00-18:00", "Mo-Fr 07:00-09:00,16:00-18:00"),
        ("Mo-Fr 07:00-09:00; Mo-Fr 16:00-18:00", "Mo-Fr 07:00-09:00,16:00-18:00"),
        ("Mo-We 08:00-20:00; We 08:00-12:00", "Mo-Tu 08:00-20:00; We 08:00-12:00"),
        ("Mo-We 08:00-10:00, We 14:00-16:00", "Mo-Tu 08:00-10:00; We 08:00-10:00,14:00-16:00"),
        ("08:00-10:00; Su off", "Mo-Sa 08:00-10:00"),
        ("Su 22:00-06:00", "Mo 00:00-06:00; Su 22:00-24:00"),
        ("Fr 22:00-26:00", "Fr 22:00-24:00; Sa 00:00-02:00"),
        ("Mo 07:32-23:59", "Mo 07:30-24:00"),
        ("Su,PH 10:00-12:00; SH off; PH 08:00-09:00; SH Mo 08:00-09:00", "Su 10:00-12:00"),
    ],
)
def test_hours_are_read(text, meaning):
    assert write_hours(read_hours(text)) == meaning
    assert read_hours(meaning) == read_hours(text)


@pytest.mark.parametrize("text", ["", "wet", "Nov-Mar", "May 1-15", "sunset-sunrise", "Su[1]", "PH", "07:00", "7-99"])
def test_anything_else_is_not(text):
    assert read_hours(text) is None


def test_a_row_counts_five_minutes_from_monday():
    hours = read_hours("Tu 01:00-01:10")
    (row,) = to_rows([hours])
    assert (len(row), np.flatnonzero(row).tolist()) == (2016, [300, 301])
    assert from_row(row) == hours
