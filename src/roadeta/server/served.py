"""One version of a model with its live data and closures: all that an answer may depend on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.scoring.attributes import given_values
from roadeta.scoring.conditions import Conditions, conditions_of
from roadeta.scoring.live import LiveSources
from roadeta.scoring.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Served:
    """It is replaced and never changed, so work that holds one answers from one version."""

    model: TrainedModel  # under the closures
    live: LiveSources
    settings: Settings  # the server's, with no inputs
    now: Callable[[], float]  # Unix seconds, by the server's clock

    @property
    def zone(self) -> str:
        return self.settings.timezone or self.model.zone

    @property
    def version(self) -> str:
        """Empty for a model that was never registered."""
        return self.model.version

    @cached_property
    def attributes(self) -> dict[str, str | None]:
        """The value of each for a question that names none, as in a matrix."""
        return self.model.default_attributes | given_values(self.model, self.settings)

    def scorer(self, *, explained: bool = False, **flags: Any) -> Scorer:
        """`flags` are settings of `score` that have been checked, such as `geometry`."""
        settings = self.settings.model_copy(update=flags) if flags else self.settings
        return Scorer(self.model, settings, self.live, self.now(), explained=explained)

    def conditions(
        self, at: float | None = None, attributes: Mapping[str, str] | None = None, as_of: float | None = None
    ) -> Conditions:
        """For a matrix or a forecast. Both times are now by default."""
        now = self.now()
        pairs = [*self.settings.attribute, *(f"{name}={value}" for name, value in (attributes or {}).items())]
        given = {"at": now if at is None else at, "as_of": now if as_of is None else as_of, "attribute": pairs}
        return conditions_of(self.model, self.settings.model_copy(update=given), self.live)
