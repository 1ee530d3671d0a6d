import pytest

from roadeta.roads import quantities


@pytest.mark.parametrize(
    ("text", "kmh"),
    [
        ("50", 50),
        ("50 km/h", 50),
        ("7,5", 7.5),
        ("30 mph", 48.28),
        ("30MPH", 48.28),
        ("10 knots", 18.52),
        ("50;80", 65),
        ("100|100|70", 90),
        ("signals;80", 80),
        ("walk", 7),
        ("none", 130),
        ("DE:urban", 50),
        ("DE:rural", 100),
        ("FR:rural", 80),
        ("RU:urban", 60),
        ("DE:zone30", 30),
        ("DE:zone:30", 30),
        ("GB:zone20", 32.19),
        ("GB:nsl_single", 96.6),
    ],
)
def test_speed_limits_are_read_in_kmh(text, kmh):
    assert quantities.speed_limit_kmh(text) == pytest.approx(kmh, abs=0.01)


@pytest.mark.parametrize("text", ["", "signals", "variable", "0", "-30", "999", "nan", "50 parsecs", "XX:moon"])
def test_unreadable_or_implausible_limits_are_unknown(text):
    assert quantities.speed_limit_kmh(text) is None


@pytest.mark.parametrize(
    ("text", "metres"),
    [("3.5", 3.5), ("3,5 m", 3.5), ("12'6\"", 3.81), ("13 ft", 3.96), ("4;3.2", 3.2), ("default", None)],
)
def test_heights_are_read_in_metres(text, metres):
    assert quantities.height_m(text) == pytest.approx(metres, abs=0.01)


@pytest.mark.parametrize(
    ("text", "tonnes"),
    [("7.5", 7.5), ("3,5 t", 3.5), ("3500 kg", 3.5), ("10 st", 9.07), ("10,000 lbs", 4.54), ("none", None)],
)
def test_weights_are_read_in_tonnes(text, tonnes):
    assert quantities.weight_t(text) == pytest.approx(tonnes, abs=0.01)


@pytest.mark.parametrize(
    ("text", "seconds"), [("20", 1200), ("01:30", 5400), ("0:01:05", 65), ("PT1H5M", 3900), ("long", None)]
)
def test_durations_are_read_in_seconds(text, seconds):
    assert quantities.duration_s(text) == seconds
