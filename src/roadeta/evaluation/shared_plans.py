"""Lets copies of a model that differ only in how they time a route plan each batch of routes once."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from roadeta.inference.planning import Planning
from roadeta.inference.trained import TrainedModel
from roadeta.roads.routing.planner import Routes


def sharing_plans(models: Mapping[str, TrainedModel]) -> dict[str, TrainedModel]:
    """The models have one `Planning`. The routes are held for as long as the result is."""
    if len(models) == 1:
        return dict(models)
    planning = cast(Planning, _RememberedPlans(next(iter(models.values())).planning))
    return {name: replace(model, planning=planning) for name, model in models.items()}


@dataclass
class _RememberedPlans:
    planning: Planning
    plans: dict[Hashable, Routes] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.planning, name)

    def plan(self, *arguments: Any, **options: Any) -> Routes:
        key = _key((arguments, *options.items()))
        if key not in self.plans:
            self.plans[key] = self.planning.plan(*arguments, **options)
        return self.plans[key]


def _key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return value if isinstance(value, Hashable) else object()
