"""Settings for planning routes."""

from pydantic import Field

from roadeta.core.settings.section import Section


class RoutingSettings(Section):
    """Under `routing`."""

    max_snap_m: float = Field(500.0, gt=0, le=10_000)
    """A route's end farther than this from every road is `off_map`."""

    snap_window_m: float = Field(30.0, ge=0)
    """Roads up to this much farther from an end than the nearest one are candidates too."""

    snap_s_per_m: float = Field(8.0, ge=0, le=60)
    """What a metre between an end and its road costs, in seconds of driving, when choosing among candidates."""

    u_turn_s: float = Field(30.0, ge=0, le=86_400)
    """Seconds added to a U-turn when choosing a route. They are not part of the ETA."""
