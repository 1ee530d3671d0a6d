import subprocess
import sys
from datetime import date

import pytest

from roadeta.core.calendar import Calendar
from roadeta.core.days_off import regions
from roadeta.core.errors import InputError
from roadeta.core.settings.load import load_settings
from roadeta.roads.place import calendar_of, place_at
from roadeta.roads.regions import _FIRST_LEVEL
from tests.ascii_map import ascii_network

PLACES = {
    "Hanoi": (21.03, 105.85, "VN"),
    "Bangkok": (13.75, 100.5, "TH"),
    "London": (51.51, -0.13, "GB-ENG"),
    "Manchester": (53.48, -2.24, "GB-ENG"),
    "Edinburgh": (55.95, -3.19, "GB-SCT"),
    "Cardiff": (51.48, -3.18, "GB-WLS"),
    "Belfast": (54.6, -5.93, "GB-NIR"),
    "Munich": (48.14, 11.58, "DE-BY"),
    "Berlin": (52.52, 13.4, "DE-BE"),
    "Cologne": (50.94, 6.96, "DE-NW"),
    "Strasbourg": (48.58, 7.75, "FR-6AE"),
    "Strasbourg's port, which is nearer to Kehl": (48.573, 7.795, "FR-6AE"),
    "Kehl": (48.573, 7.815, "DE-BW"),
    "Basel": (47.56, 7.59, "CH-BS"),
    "Zurich": (47.38, 8.54, "CH-ZH"),
    "Geneva": (46.2, 6.14, "CH-GE"),
    "Madrid": (40.42, -3.7, "ES-MD"),
    "Barcelona": (41.39, 2.17, "ES-CT"),
    "Milan": (45.46, 9.19, "IT-MI"),
    "Porto": (41.16, -8.61, "PT-13"),
    "San Francisco": (37.77, -122.42, "US-CA"),
    "New York": (40.76, -73.98, "US-NY"),
    "Toronto": (43.65, -79.38, "CA-ON"),
    "Montreal": (45.5, -73.57, "CA-QC"),
    "Sydney": (-33.87, 151.21, "AU-NSW"),
    "Melbourne": (-37.81, 144.96, "AU-VIC"),
    "Auckland": (-36.85, 174.76, "NZ-AUK"),
    "São Paulo": (-23.55, -46.63, "BR-SP"),
    "Mumbai": (19.08, 72.88, "IN-MH"),
    "Shanghai": (31.23, 121.47, "CN"),
    "Urumqi, which lies in two zones": (43.83, 87.62, "CN"),
    "Hong Kong": (22.3, 114.17, "HK"),
    "Singapore": (1.35, 103.82, "SG"),
    "Dubai": (25.2, 55.27, "AE"),
    "Tel Aviv": (32.08, 34.78, "IL"),
    "El Paso": (31.76, -106.49, "US-TX"),
    "Ciudad Juárez": (31.74, -106.485, "MX"),
    "Fiji, west of the antimeridian": (-16.8, 179.99, "FJ"),
    "Fiji, east of it": (-16.8, -179.99, "FJ"),
    "The Atlantic": (30.0, -40.0, ""),
}


@pytest.mark.parametrize("name", PLACES)
def test_the_country_and_region_come_from_the_position(name):
    lat, lon, place = PLACES[name]
    assert "-".join(filter(None, place_at(lat, lon))) == place


def test_every_region_is_one_that_has_holidays():
    named = {(country, pair.split(":")[1]) for country, pairs in _FIRST_LEVEL.items() for pair in pairs.split()}
    assert [(country, region) for country, region in named if region not in regions()[country]] == []


@pytest.fixture(scope="module")
def calendar():
    network = ascii_network("A-B", ["AB"], origin=PLACES["London"][:2])
    return lambda *pairs: calendar_of(network, load_settings(set=pairs))


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (["timezone=Asia/Tokyo"], ("Europe/London", "GB", "ENG")),
        (["calendar.zone=UTC"], ("UTC", "GB", "ENG")),
        (["calendar.country=gb"], ("Europe/London", "GB", "ENG")),
        (["calendar.country=NO"], ("Europe/London", "NO", "")),
        (["calendar.country=none"], ("Europe/London", "", "")),
        (["calendar.region=gb-sct"], ("Europe/London", "GB", "SCT")),
        (["calendar.region=none"], ("Europe/London", "GB", "")),
        (["calendar.country=PT", "calendar.region=13"], ("Europe/London", "PT", "13")),
        (["calendar.days_off=2031-01-07"], ("Europe/London", "GB", "ENG", frozenset({date(2031, 1, 7)}))),
    ],
)
def test_only_the_calendars_settings_override_the_map(calendar, pairs, expected):
    assert calendar(*pairs) == Calendar(*expected)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["calendar.region=BY"], "GB has ENG, NIR, SCT, WLS"),
        (["calendar.country=SG", "calendar.region=BY"], "SG has no regions"),
        (["calendar.country=none", "calendar.region=BY"], "Set calendar.country"),
        (["calendar.days_off=2031-01-07", "calendar.working_days=[2031-01-07]"], "2031-01-07 is in both"),
    ],
)
def test_a_wrong_calendar_is_refused_with_what_is_allowed(calendar, pairs, message):
    with pytest.raises(InputError, match=message):
        calendar(*pairs)


def test_the_towns_are_not_loaded_until_a_place_is_asked_for():
    script = "import sys, roadeta.roads.place; sys.exit('citiespy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
