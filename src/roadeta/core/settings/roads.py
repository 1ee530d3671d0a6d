"""Settings for building the network."""

from typing import Literal

from pydantic import Field

from roadeta.core.settings.section import Section


class RoadSettings(Section):
    """Under `roads`."""

    vehicle: Literal["car", "taxi", "van", "truck", "bus"] = "car"
    """Whose access tags, one-way exceptions, speed limits and turn restrictions apply."""
    height_m: float | None = Field(default=None, gt=0, le=10)
    """The vehicle's height. Routes avoid roads and barriers with a lower `maxheight`."""
    width_m: float | None = Field(default=None, gt=0, le=10)
    """The vehicle's width. Routes avoid roads and barriers with a lower `maxwidth`."""
    length_m: float | None = Field(default=None, gt=0, le=100)
    """The vehicle's length. Routes avoid roads with a lower `maxlength`."""
    weight_t: float | None = Field(default=None, gt=0, le=500)
    """Tonnes, fully loaded. Routes avoid a lower `maxweight` or `maxweightrating`. Unset, a truck is just over 3.5."""
    ferries: bool = True
    """Whether routes may take ferries that carry vehicles."""
    overpass_url: str | None = None
    """The Overpass server that `place` and `bbox` download from. The default is osmnx's."""
    nominatim_url: str | None = None
    """The Nominatim server that finds a `place`. The default is osmnx's."""
