"""Shares observed durations out over the places that took the time.

A **place** is a segment, a turn, or the start or the end of a trip on a segment. The log of its usual over its prior
seconds is a sum of effects: its own, its supersegment's, its neighbourhood's and so on, some of them once more for each
context, such as the evening peak. Each effect has a normal prior, so a place with little data takes after its groups.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from roadeta.core.arrays import Array
from roadeta.history.floor import above_floor

DISPERSION_S = 15.0  # the variance of a drive's duration over its mean, outliers aside
# An outlier counts less, except among drives much shorter than this, where standing still is normal.
ROBUST_FROM_S = 300.0
PROBES = 8


class Level(NamedTuple):
    group: Array  # [places]: numbered without large gaps
    deviation: Array | float  # of its effects' prior
    in_context: float = 0  # likewise, of its further effect in each context

    def at(self, places: Array, trust: float) -> "Level":
        """For some of the places, and with narrower priors."""
        deviation = np.broadcast_to(self.deviation, len(self.group))[places]
        return Level(self.group[places], trust * deviation, trust * self.in_context)

    def spread(self, places: Array, effects: Array) -> Array:
        """Give the effects [places, ...] of some places to all others in their groups."""
        by_group = np.zeros((self.group.max() + 1, *effects.shape[1:]), np.float32)
        by_group[self.group[places]] = effects
        return by_group[self.group]


class Effects(NamedTuple):
    by_level: dict[str, Array]  # [places]
    by_context: dict[str, Array]  # [places, contexts]
    ratios: Array  # usual over prior seconds, for each column of the exposure


class Regression:
    def __init__(
        self, exposure: Any, observed_s: Array, levels: Mapping[str, Level], contexts: int, floor: Array
    ) -> None:
        """`exposure` is sparse [drives, contexts × places]: the prior seconds that each drive spends at each place.

        `floor` [places] is the least that each can take, over its prior seconds.
        """
        self.floor = floor
        self.exposure, self.observed_s, self.contexts = exposure, observed_s, contexts
        self.levels = {name: _indicator(level.group, level.deviation) for name, level in levels.items()}
        self.in_context = {
            name: _indicator(level.group, level.in_context) for name, level in levels.items() if level.in_context
        }
        self.shared, self.varying = (
            hstack(list(part.values()), format="csr") for part in (self.levels, self.in_context)
        )
        # Effects differ a millionfold in how well they are known. Random probes estimate that, to even it out.
        rng, prior_s = np.random.default_rng(0), exposure @ np.ones(exposure.shape[1], np.float32)
        noise = (rng.standard_normal(len(prior_s)) / np.sqrt(DISPERSION_S * (prior_s + 1)) for _ in range(PROBES))
        curvature = sum(self._to_effects(exposure.T @ probe.astype(np.float32)) ** 2 for probe in noise) / PROBES
        self.scale = 1 / np.sqrt(1 + curvature)

    def fit(self, weight: Array, iterations: int) -> Effects:
        """The likeliest effects, given the drives with these weights."""

        def loss(scaled: Array) -> tuple[float, Array]:
            effects = scaled * self.scale
            ratios, rates = self._ratios(effects)
            losses, slopes = misfit(self.exposure @ ratios, self.observed_s)
            gradient = self._to_effects(rates * (self.exposure.T @ (weight * slopes))) + effects
            return (weight * losses).sum(dtype=np.float64) + effects @ effects / 2, self.scale * gradient

        from scipy.optimize import minimize  # slow to load, and scoring does without

        options = {"maxfun": iterations, "maxcor": 5}
        best = minimize(loss, np.zeros(len(self.scale)), jac=True, method="L-BFGS-B", options=options).x
        shared, varying = self._split(best * self.scale)
        ratios, _ = self._ratios(best * self.scale)
        return Effects(_by_level(self.levels, shared), _by_level(self.in_context, varying), ratios)

    def _ratios(self, effects: Array) -> tuple[Array, Array]:
        """For each column of the exposure, and how fast each grows with its effects."""
        shared, varying = self._split(effects)
        free = np.exp((self.shared @ shared + (self.varying @ varying).T).clip(-6, 6).astype(np.float32))
        ratios = above_floor(free, self.floor)
        return ratios.ravel(), (ratios * np.square(np.square(free / ratios))).ravel()

    def _split(self, effects: Array) -> tuple[Array, Array]:
        return effects[: self.shared.shape[1]], effects[self.shared.shape[1] :].reshape(-1, self.contexts)

    def _to_effects(self, per_column: Array) -> Array:
        per_place = per_column.reshape(self.contexts, -1)
        return np.concatenate([self.shared.T @ per_place.sum(0), (self.varying.T @ per_place.T).ravel()])


def misfit(usual_s: Array, observed_s: Array) -> tuple[Array, Array]:
    """A softened Poisson deviance, whose optimum does not depend on where the fixes fell, and its slope."""
    usual_s, observed_s = usual_s + 0.1, observed_s + 0.1
    ratio = observed_s / usual_s
    deviance = (usual_s - observed_s + observed_s * np.log(ratio)) * (2 / DISPERSION_S)
    softened = np.sqrt(1 + deviance / (1 + (ROBUST_FROM_S / observed_s) ** 2))
    return 2 * deviance / (1 + softened), (1 - ratio) / softened * (2 / DISPERSION_S)


def _by_level(indicators: dict[str, Any], effects: Array) -> dict[str, Array]:
    parts = np.split(effects, np.cumsum([indicator.shape[1] for indicator in indicators.values()])[:-1])
    return {name: indicator @ part for (name, indicator), part in zip(indicators.items(), parts, strict=True)}


def _indicator(group: Array, value: Array | float) -> Any:
    """Sparse [places, groups]."""
    column = np.unique(group, return_inverse=True)[1]
    return csr_array((np.broadcast_to(value, len(group)).astype(float), column, np.arange(len(group) + 1)))
