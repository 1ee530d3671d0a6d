"""Settings for cleaning and matching GPS points."""

from roadeta.core.settings.section import Section


class MatchSettings(Section):
    """Under `matching`."""
