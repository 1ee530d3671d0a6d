"""Settings for scheduled retraining."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator, Field

from roadeta.core.settings.section import Section


class NightlySettings(Section):
    """Under `nightly`."""

    window_days: int = Field(91, ge=2, le=3660)
    """`retrain` uses the days this far back from the latest one."""
    accept: Annotated[list[date], BeforeValidator(lambda days: days if isinstance(days, list) else [days])] = []
    """Local days to use even though they fail the data checks, or look like stray dates."""

    min_volume: float = Field(0.55, ge=0, le=1)
    """A day is set aside if it has less than this share of the usual number of rows."""
    max_volume: float = Field(1.8, gt=1)
    """A day is set aside if it has more than this many times the usual number of rows."""
    min_matched: float = Field(0.7, ge=0, le=1)
    """A day is set aside if the share of its rows that fit the map is less than this times the usual share."""
    max_speed_change: float = Field(1.3, gt=1)
    """A day is set aside if its speeds are higher or lower than usual by more than this factor."""

    max_worse_pct: float = Field(1.0, ge=0)
    """No promotion if the challenger's mean absolute error is this much above the champion's or the reference's."""
    max_doubt_pct: float = Field(5.0, ge=0)
    """No promotion if the test day is too small to rule out that the challenger is this much worse."""
    max_slice_worse_pct: float = Field(3.0, ge=0)
    """No promotion if the challenger is clearly worse than this in a slice, such as an hour or a kind of vehicle."""
    min_slice_rows: int = Field(200, ge=1)
    """A smaller slice of the test day has no vote."""
    max_coverage_error_pct: float = Field(7.0, ge=0)
    """No promotion if the share of trips inside the p10 to p90 range is clearly further than this from 80%."""
