"""Settings for a place's local time and days off."""

from datetime import date
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ConfigDict, model_validator

from roadeta.core.days_off import regions
from roadeta.core.settings.section import OneOrMany, Section

NONE = "none"


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("it is not a time zone such as Europe/Berlin or UTC") from None


def _known_country(code: str) -> str:
    if code.lower() == NONE:
        return NONE
    if code.upper() not in regions():
        raise ValueError(f"it is not a two-letter ISO 3166 code such as GB or VN, or {NONE}")
    return code.upper()


Zone = Annotated[str, AfterValidator(_known_zone)]


class CalendarSettings(Section):
    """Under `calendar`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    zone: Zone | None = None
    """The local time zone, where the one at the map's middle is wrong. To say how times are written, use `timezone`."""
    country: Annotated[str, AfterValidator(_known_country)] | None = None
    """Whose weekends and public holidays to keep: an ISO 3166 code such as `GB`, or `none`. By default, the map's."""
    region: str | None = None
    """The part of that country: an ISO 3166-2 code such as `SCT` or `BY`, or `none`. By default, the map's."""
    days_off: Annotated[list[date], OneOrMany] = []
    """More local days to treat as public holidays, past and future."""
    working_days: Annotated[list[date], OneOrMany] = []
    """Local days to treat as working days, although they are weekend days or public holidays."""

    @model_validator(mode="after")
    def _each_day_is_one_or_the_other(self) -> Self:
        if both := set(self.days_off) & set(self.working_days):
            raise ValueError(f"{min(both)} is in both days_off and working_days. Keep it in one")
        return self
