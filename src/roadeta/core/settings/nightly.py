"""Settings for scheduled retraining."""

from roadeta.core.settings.section import Section


class NightlySettings(Section):
    """Under `nightly`."""
