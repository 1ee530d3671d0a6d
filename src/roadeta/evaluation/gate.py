"""Decides whether a challenger may replace the champion, from their answers on a day that neither has learned from.

Small losses against one champion after another would add up. So the challenger must also match the **reference**: the
last of its ancestors that was clearly better than the reference before it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.metrics import QUANTILE_COLUMNS, Difference, paired_bootstrap
from roadeta.core.observations import attribute_column
from roadeta.core.settings.nightly import NightlySettings
from roadeta.evaluation.assessment import MODEL, SHARED_TRAFFIC_S, Assessment
from roadeta.evaluation.slices import MOST_LISTED_VALUES

COVERAGE_PCT = 80.0  # of the p10 to p90 range
BEYOND_CHANCE = 0.998  # a day has dozens of slices and a year hundreds of nights, and none should stand out by chance
FEWEST_ROWS = 10
LEAST_ANSWERED = 0.95  # of the rows that the champion answers: a new map may have lost a few roads, but not a district

_IS_ANSWERED = pl.all_horizontal(pl.col(*QUANTILE_COLUMNS.values()).is_finite())


class Decision(NamedTuple):
    """The challenger passes if there is no objection."""

    objections: list[str]
    figures: dict[str, float]
    keeps_reference: bool = False  # if not, the challenger is the reference once it is the champion


def decide(
    challenger: Assessment,
    champion: Assessment,
    settings: NightlySettings,
    seed: int = 0,
    reference: Assessment | None = None,
) -> Decision:
    """Compare them on the rows that both answered. Without a `reference`, the champion is the reference."""
    if unanswered := len(challenger.rows) - len(challenger.rows.filter(_IS_ANSWERED)):
        return Decision([f"{unanswered:,} of its answers are not numbers"], {})
    pairs = _paired(challenger.rows, champion.rows.filter(_IS_ANSWERED))
    if len(pairs) < FEWEST_ROWS:
        return Decision([f"only {len(pairs)} rows to compare on"], {"rows": len(pairs)})
    worse = _worse_pct(pairs, 0.9, seed)
    figures = {
        "rows": len(pairs),
        **pairs.select(pl.col("error_s").mean().alias("mae_s"), champion_mae_s=pl.mean("champion_error_s")).row(
            0, named=True
        ),
        "worse_pct": worse.mean,
        "worse_pct_low": worse.low,
        "worse_pct_high": worse.high,
        "coverage_pct": 100 * pairs["covered"].to_numpy().mean(),
        "champion_coverage_pct": 100 * pairs["champion_covered"].to_numpy().mean(),
    }
    if len(pairs) > len(usual := pairs.filter(~pl.col("slow"))) > 0:
        errors = usual.select(
            mae_s_without_slow=pl.mean("error_s"), champion_mae_s_without_slow=pl.mean("champion_error_s")
        )
        figures |= errors.row(0, named=True)
    objections = []
    if worse.mean > settings.max_worse_pct:
        objections.append(f"{worse.mean:.1f}% worse overall")
    elif worse.high > settings.max_doubt_pct:
        objections.append(f"could be {worse.high:.1f}% worse, for all that {len(pairs):,} rows can tell")
    objections += _worse_slices(pairs, challenger.slice_names, settings, seed)
    derived = (
        judged.rows_of(MODEL, with_derived=True).filter("derived", _IS_ANSWERED) for judged in (challenger, champion)
    )
    objections += _worse_slices(_paired(*derived), ["kind"], settings, seed)
    if _is_miscalibrated(figures["coverage_pct"], figures["champion_coverage_pct"], len(pairs), settings):
        objections.append(f"its p10–p90 range held {figures['coverage_pct']:.0f}% of the time, not 80%")
    if (answered := len(challenger.rows) / len(champion.rows)) < LEAST_ANSWERED:
        objections.append(f"it answers only {answered:.0%} as many rows")

    with_reference = _paired(challenger.rows, reference.rows.filter(_IS_ANSWERED)) if reference else pairs
    if len(with_reference) < FEWEST_ROWS:
        return Decision(objections, figures)
    behind = _worse_pct(with_reference, BEYOND_CHANCE, seed)
    figures["worse_than_reference_pct"] = behind.mean
    # A clear gain on the champion adds no loss, and holding it back would keep the worst of the three in service.
    if reference and _worse_pct(pairs, BEYOND_CHANCE, seed).high >= 0:
        losses = [f"{behind.mean:.1f}% worse overall"] if behind.mean > settings.max_worse_pct else []
        losses += _worse_slices(with_reference, challenger.slice_names, settings, seed)
        objections += [f"against the reference, {loss}" for loss in losses]
    return Decision(objections, figures, keeps_reference=not objections and behind.high >= 0)


def _paired(challenger: pl.DataFrame, champion: pl.DataFrame) -> pl.DataFrame:
    """Rows are paired by their true times, since a new map numbers its segments anew."""
    key = ["source", "start_at", "duration_s", "planned", "under_way"]
    scores = {
        "error_s": (pl.col("eta_s") - pl.col("duration_s")).abs(),
        "covered": pl.col("duration_s").is_between("p10_s", "p90_s"),
    }
    # Of rows with the same true times, as a feed has, the nth shortest ETA of one model meets the other's.
    nth = pl.col("eta_s").rank("ordinal").over(key).alias("nth")
    theirs = champion.select(*key, nth, **{f"champion_{name}": score for name, score in scores.items()})
    return challenger.with_columns(nth, **scores).join(theirs, on=[*key, "nth"], maintain_order="left")


def _worse_pct(pairs: pl.DataFrame, confidence: float, seed: int) -> Difference:
    own, theirs = pairs["error_s"].to_numpy(), pairs["champion_error_s"].to_numpy()
    # A slice of one hour has too few stretches of shared traffic to draw from, so its rows are drawn singly.
    stretch = pairs["start_at"].to_numpy() // SHARED_TRAFFIC_S
    groups = stretch if len(np.unique(stretch)) >= 16 else None
    seconds = paired_bootstrap(own, theirs, groups=groups, confidence=confidence, seed=seed)
    # Every trip counts in the difference. But as a share of the error of a meter left on for days, no loss would show.
    usual = theirs[~pairs["slow"].to_numpy()]
    return Difference(*(100 * value / max((usual if len(usual) else theirs).mean(), 1e-9) for value in seconds))


def _worse_slices(pairs: pl.DataFrame, names: list[str], settings: NightlySettings, seed: int) -> Iterator[str]:
    for name in names:
        # The values of an attribute that has many may be drivers' or vehicles' ids, which must not be logged.
        is_private = name.startswith(attribute_column("")) and pairs[name].n_unique() > MOST_LISTED_VALUES
        for (value,), rows in pairs.group_by(name, maintain_order=True):
            if len(rows) < settings.min_slice_rows or rows["error_s"].sum() <= rows["champion_error_s"].sum():
                continue
            worse = _worse_pct(rows, BEYOND_CHANCE, seed)
            if worse.low > settings.max_slice_worse_pct:
                label = f"{name.removeprefix(attribute_column(''))} {'(one value)' if is_private else value}"
                yield f"{worse.mean:.1f}% worse in the slice {label}"


def _is_miscalibrated(coverage_pct: float, champion_pct: float, rows: int, settings: NightlySettings) -> bool:
    """On an unusual day every model's range misses, so a challenger that is nearer than the champion is let through."""
    error_pct, chance_pct = abs(coverage_pct - COVERAGE_PCT), 2 * np.sqrt(COVERAGE_PCT * (100 - COVERAGE_PCT) / rows)
    return error_pct > settings.max_coverage_error_pct + chance_pct and error_pct >= abs(champion_pct - COVERAGE_PCT)
