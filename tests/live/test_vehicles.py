import numpy as np

from roadeta.live.vehicles import FIRST_PACE_WEIGHTS, Paces, VehicleSeries

KEYS = np.arange(1, 11, dtype=np.uint64)


def log_pace(surprise, keys=KEYS, snapshot=1000):
    """Ten vehicles, each with five minutes of driving and this surprise in each of the slots 980 to 1019."""
    slot, vehicle = (grid.ravel() for grid in np.meshgrid(np.arange(980, 1020), np.arange(10)))
    values = 5 * np.column_stack([np.ones(400), *[surprise(slot, vehicle)] * 2, np.zeros((400, 3))])
    paces = Paces.of(VehicleSeries.of(slot, KEYS[vehicle], values))
    return paces.features(keys, np.full(len(keys), snapshot)) @ FIRST_PACE_WEIGHTS


def test_a_slow_driver_stands_out_and_a_slow_day_does_not():
    assert log_pace(lambda _, vehicle: 0.5 * (vehicle == 3)).argmax() == 3
    assert log_pace(lambda slot, _: 0.5 + 0 * slot).max() < 0.3 * log_pace(lambda _, vehicle: 0.5 * (vehicle == 3))[3]


def test_later_driving_and_unknown_vehicles_count_for_nothing():
    assert not log_pace(lambda slot, vehicle: 1.0 * (slot > 1000) * vehicle).any()
    assert not log_pace(lambda _, vehicle: 0.1 * vehicle, np.array([0, 77], np.uint64)).any()
