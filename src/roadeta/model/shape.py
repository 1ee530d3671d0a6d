"""Everything needed to build the network's modules before their weights are known."""

from dataclasses import dataclass

SEGMENT_RANK = 15  # daily patterns that a segment mixes its own from. The first are the parts of the day
TURN_RANK = 8  # a turn mixes the first few of the same
EMBEDDING = 8


@dataclass(frozen=True)
class Shape:
    layer: str
    aggregate: str
    temporal: str
    blocks: int
    hidden: int
    head_hidden: int
    segment_features: int
    turn_features: int
    embedded: int  # segments with an embedding of their own
    attribute_values: list[int]  # how many each attribute has
    has_feed: bool
    live_days: int  # how far back the forecaster looks
    weekdays: bool  # each has a pattern of its own, beyond being a day off or the eve of one
    spread_km: float  # how far trips' ends typically lie from their centre
    # The route head is never asked about lengths or kinds of route outside those that it was trained on.
    length_m: list[float]  # least, most
    planned: list[float]  # likewise, as 0 or 1
    under_way: list[float]

    @property
    def traffic_hidden(self) -> int:
        """The forecaster's width. A feed's dense reports can teach more than probes can."""
        return self.hidden * (2 if self.has_feed else 1)

    @property
    def groups(self) -> int:
        """Of vehicles, whose live data is kept apart: those with the default attribute values, and any others."""
        return 2 if self.attribute_values else 1
