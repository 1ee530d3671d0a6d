"""Lets copies of a model that differ only in how they time a route plan each batch of routes once."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import ismethod
from typing import Any, cast

import numpy as np

from roadeta.inference.planning import Planning
from roadeta.inference.trained import TrainedModel


def sharing_plans(models: Mapping[str, TrainedModel]) -> dict[str, TrainedModel]:
    """The models have one `Planning`. The routes are held for as long as the result is."""
    if len(models) == 1:
        return dict(models)
    planning = cast(Planning, _Remembering(next(iter(models.values())).planning))
    return {name: replace(model, planning=planning) for name, model in models.items()}


@dataclass
class _Remembering:
    """Stands in for a `Planning`, and calls each of its methods once for the same arguments."""

    planning: Planning
    results: dict[Hashable, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.planning, name)
        return partial(self._call, found) if ismethod(found) else found

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        key = _key((method.__name__, arguments, *options.items()))
        if key not in self.results:
            self.results[key] = method(*arguments, **options)
        return self.results[key]


def _key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return value if isinstance(value, Hashable) else object()
