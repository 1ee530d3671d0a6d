"""The days on which most people in a place do not work, from the `holidays` package."""

from datetime import date, timedelta
from functools import cache
from typing import Any, NamedTuple

# The package lists what the law says. On these holidays most people work, and the rush hours stay.
WORKED = {
    "GB": ("Saint Andrew's Day",),
    "NL": ("Good Friday", "Liberation Day"),
    "US": ("Columbus Day", "Veterans Day"),
    "US-NY": ("Veterans Day",),  # on Columbus Day, Manhattan's taxis are nearer a Sunday's speed than a Monday's
}
# These are widely taken off, but are in another of its categories: that category, and the names, or none for all.
ALSO_OFF: dict[str, tuple[str, tuple[str, ...]]] = {
    "BR": ("optional", ("Carnival", "Corpus Christi")),
    "CA": ("optional", ("Civic Holiday", "Boxing Day")),
    "CH": ("de_facto", ()),
    "DK": ("optional", ("Christmas Eve", "New Year's Eve")),
    "HK": ("optional", ()),
    "JP": ("bank", ()),
    "SE": ("de_facto", ()),
}


class Year(NamedTuple):
    """What one year has."""

    weekends: frozenset[date]
    holidays: frozenset[date]
    make_up_days: frozenset[date]  # weekend days that are worked, in return for a longer holiday


@cache
def year_in(country: str, region: str, year: int) -> Year:
    has_own_list = country != "US" and region in regions().get(country, ())  # a US state's closes only its offices
    # The package fills itself a year at a time, and a New Year's holiday can move a day of the year before or after.
    options = {"subdiv": region if has_own_list else None, "years": range(year - 1, year + 2)}
    listed = _listed(country, **options)
    worked = WORKED.get(f"{country}-{region}") or WORKED.get(country, ())
    off = {day for day in listed if not all(name.startswith(worked) for name in listed.get_list(day))}
    if country in ALSO_OFF:
        category, names = ALSO_OFF[country]
        more = _listed(country, categories=category, **options)
        off |= {day for day, name in more.items() if name.startswith(names or "")}
    if country == "US":
        off |= {day + timedelta(1) for day, name in listed.items() if name.startswith("Thanksgiving")}
    days = map(date.fromordinal, range(date(year, 1, 1).toordinal(), date(year + 1, 1, 1).toordinal()))
    return Year(frozenset(filter(listed.is_weekend, days)), frozenset(off), frozenset(listed.weekend_workdays))


@cache
def national_list(country: str) -> Any:
    """The package's list as it stands, which fills itself as it is asked."""
    return _listed(country)


@cache
def regions() -> dict[str, list[str]]:
    """The countries that the package knows, each with its subdivisions."""
    import holidays

    return holidays.list_supported_countries(include_aliases=False)


def _listed(country: str, **options: Any) -> Any:
    import holidays

    try:
        return holidays.country_holidays(country, language="en_US", **options)
    except NotImplementedError:  # no country, or one that the package does not know
        return holidays.HolidayBase()
