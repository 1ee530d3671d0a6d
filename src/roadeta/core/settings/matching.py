"""Settings for cleaning and matching GPS points, and for checking logged trips."""

from pydantic import Field

from roadeta.core.settings.section import Section


class MatchSettings(Section):
    """Under `matching`."""

    gps_error_m: float = Field(8.0, gt=0)
    """How far a fix typically lies from the middle of its road."""
    radius_m: float = Field(50.0, gt=0, le=500)
    """A fix farther than this from every road is off the map."""
    max_gap_s: float = Field(250.0, gt=0, le=1800)
    """A longer silence ends a trip, and no path is made up for it."""
    max_wait_s: float = Field(180.0, gt=0, le=1800)
    """Standing for longer than this is parking, unless the vehicle is creeping along in a queue."""
    max_queue_s: float = Field(600.0, gt=0)
    """Standing for longer than this is parking, even in a queue."""
    find_short_stops: bool = True
    """Lower `max_wait_s` on days when a fleet's shorter halts are mostly stops, as with delivery vans."""
    min_trip_m: float = Field(200.0, ge=0)
    """A shorter stretch of GPS fixes teaches segment times, but does not count as a whole trip."""
    max_speed_kmh: float = Field(220.0, gt=0)
    """A fix, logged trip or feed row that implies a higher speed is wrong."""
    max_slowdown: float = Field(5.0, gt=1)
    """A logged trip is not learned from if it takes over this many times its free-flow time, plus 15 minutes."""
    cache_mb: int = Field(1536, ge=1)
    """Memory for remembered shortest paths. It changes the speed, never the result."""
