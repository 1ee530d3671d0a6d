"""Settings for planning routes."""

from roadeta.core.settings.section import Section


class RoutingSettings(Section):
    """Under `routing`."""
