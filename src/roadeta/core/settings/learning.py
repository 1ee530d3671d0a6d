"""Settings for the model and its training."""

from typing import Literal

from pydantic import Field

from roadeta.core.settings.section import Section


class GnnSettings(Section):
    """Under `gnn`."""

    layer: Literal["message_passing", "gcn", "attention", "none"] = "gcn"
    """How a road hears from its neighbours."""
    aggregate: Literal["sum", "mean", "max"] = "sum"
    """How `message_passing` combines messages."""
    temporal: Literal["convolution", "none"] = "convolution"
    """How the forecaster reads a road's last hour. `none` leaves it the newest five minutes and a mean."""
    blocks: int = Field(2, ge=1, le=8)
    """Graph blocks in the road encoder: how many turns away a road can see. The forecaster has one more."""
    hidden: int = Field(32, ge=8, le=512, multiple_of=8)
    """The width of a road's state, and of the forecaster. With a feed, the forecaster is twice as wide."""
    head_hidden: int = Field(96, ge=8, le=1024)
    """The width of the route head."""
    supersegment_segments: int = Field(20, ge=1)
    """The most segments in a supersegment. 1 does without supersegments."""
    supersegment_m: float = Field(2000, gt=0)
    """The greatest length of a supersegment."""
    traffic_nodes: int = Field(1500, ge=1)
    """The most nodes that traffic is forecast for, besides a feed's segments. Quiet roads share a fifth of them."""


class TrainingSettings(Section):
    """Under `training`."""

    effort: float = Field(1.0, gt=0)
    """Scales the number of steps in every stage. A stage still stops early once validation no longer improves."""
    learning_rate: float = Field(0.008, gt=0)
    """The peak of a schedule that warms up, then decays."""
    weight_decay: float = Field(0.05, ge=0)
    """As in AdamW."""
    embedding_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of roads that go without their learned embedding in a step."""
    hidden_roads: float = Field(0.05, ge=0, lt=1)
    """The share of supersegments whose history is hidden in a step, which teaches roads to ask their neighbours."""
    validation_share: float = Field(0.12, gt=0, le=0.5)
    """The latest days that hold about this share of the data decide when to stop, and calibrate the ranges."""
    refit: bool = True
    """Finish by taking in the validation days too."""
