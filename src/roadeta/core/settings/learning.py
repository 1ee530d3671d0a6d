"""Settings for the model and its training."""

from roadeta.core.settings.section import Section


class GnnSettings(Section):
    """Under `gnn`."""


class TrainingSettings(Section):
    """Under `training`."""
