"""Settings for building the network."""

from roadeta.core.settings.section import Section


class RoadSettings(Section):
    """Under `roads`."""
