from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from roadeta.core.calendar import SLOTS_PER_DAY
from roadeta.core.errors import InputError
from roadeta.training.split import first_slot, split_time

ZONE = "America/Los_Angeles"


def split_of(count, drives=2000):
    days = [SimpleNamespace(date=date(2024, 6, 3) + timedelta(day)) for day in range(count)]
    slots = first_slot(days[0], ZONE) + np.arange(drives) * count * SLOTS_PER_DAY // drives
    return split_time(days, ZONE, slots, 0.12), slots, (slots - slots[0]) // SLOTS_PER_DAY


@pytest.mark.parametrize(("count", "validating"), [(3, 1), (14, 2), (50, 6), (140, 14)])
def test_the_latest_whole_local_days_validate(count, validating):
    split, slots, day = split_of(count)
    assert (split.validates(slots) == (day >= count - validating)).all()


def test_a_day_lies_in_one_fold():
    split, slots, day = split_of(14)
    assert len(set(zip(day, split.folds(slots), strict=True))) == 14
    assert len(set(split.folds(slots))) > 1


def test_under_three_days_are_cut_by_time():
    split, slots, _ = split_of(1)
    assert split.validates(slots).mean() == pytest.approx(0.12, abs=0.04)


def test_a_handful_of_drives_is_refused():
    with pytest.raises(InputError, match="Too little data"):
        split_of(5, drives=10)
