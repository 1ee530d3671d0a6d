"""Settings for running on Ray and on GPUs."""

from typing import Annotated

from pydantic import Field

from roadeta.core.settings.section import Section

Choices = Annotated[list[bool | int | float | str], Field(min_length=1)]


class ClusterSettings(Section):
    """Under `cluster`."""

    cpus_per_worker: int | None = Field(None, ge=1)
    """The cores that each worker reserves. By default, workers share this machine's, or take one of a cluster's."""
    autoscaling: bool = False
    """Wait for the cluster to grow, instead of refusing more workers than it holds now."""
    retries: int = Field(3, ge=0)
    """How often a lost worker is replaced before the command fails."""
    chunk_rows: int = Field(50_000, ge=1)
    """How many queries a worker scores at a time."""
    mixed_precision: bool = True
    """On a GPU, run the graph blocks in bfloat16."""
    checkpoints: str | None = None
    """The folder or `s3://` URL for a training's checkpoints. The default is in `ROADETA_HOME`."""
    search: dict[str, Choices] = Field(
        {
            "gnn.layer": ["message_passing", "gcn", "attention"],
            "gnn.blocks": [1, 2, 3],
            "gnn.hidden": [24, 32, 48, 64],
            "training.learning_rate": [0.002, 0.005, 0.01],
            "training.weight_decay": [0.01, 0.05, 0.2],
            "training.embedding_dropout": [0.1, 0.3, 0.5],
        },
        min_length=1,
    )
    """The values that `tune` chooses from, for any settings under `gnn` and `training`."""
