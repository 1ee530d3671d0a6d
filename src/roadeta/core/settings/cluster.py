"""Settings for running on Ray."""

from roadeta.core.settings.section import Section


class ClusterSettings(Section):
    """Under `cluster`."""
