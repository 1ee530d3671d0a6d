"""The answers of the model and the baselines beside the true times, and what they add up to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.metrics import FIGURES, Difference, paired_bootstrap, summarise
from roadeta.core.observations import attribute_column
from roadeta.evaluation.slices import KINDS
from roadeta.inference.calibration import Method
from roadeta.matching.own_etas import eta_column
from roadeta.tables.times import local

MODEL = "model"
METHODS = {
    MODEL: "roadeta",
    "trees": "boosted trees",
    "history_live": "history with live speeds",
    "history": "historical averages",
    "speed_limits": "speed limits",
}
NO_LIVE_DATA = "no live data"
HORIZONS = {"now": 0, "15 min": 900, "30 min": 1800, "1 hour": 3600, "3 hours": 10_800, NO_LIVE_DATA: 0}
CALIBRATION_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
ANSWERED_BY = {
    Method.LEARNED: "",
    Method.SUM: " The plain sum of the roads answers these, since it beat the learned correction.",
    Method.HISTORY: " History answers these, since it beat the network.",
}
SHARED_TRAFFIC_S = 900  # trips that start this close together are not independent
FEWEST_PERIODS = 8  # of that length. From fewer, the bootstrap's interval comes out far too narrow
MOST_SCALE = 5.0  # ETAs that are typically off by more than this factor are in another unit or zone


@dataclass(frozen=True)
class Assessment:
    # A row for each method and question. `horizon` is null but for the sample that was asked about at every horizon.
    answers: pl.DataFrame
    methods: Array  # [kinds]: by which the model answered each
    zone: str
    left_out: Counter[str]
    had_live_data: bool
    is_validation: bool  # these days also chose when training stopped, and set the ranges
    compared: tuple[str, ...] = ()  # the methods that are the user's own ETAs, each named for its column

    def where(self, holds: pl.Expr) -> "Assessment":
        """On only these rows."""
        return replace(self, answers=self.answers.filter(holds))

    def comparing(self, names: Sequence[str]) -> "Assessment":
        """With a method for each of these columns of the user's ETAs, on only the trips that have them all."""
        names = tuple(dict.fromkeys(names))
        if taken := [name for name in names if name in METHODS]:
            raise InputError(f"{taken[0]!r} is the name of one of our methods. Rename that column to compare with it.")
        answers = self.answers.filter(~pl.col("derived")).drop_nulls([eta_column(name) for name in names])
        own = answers.filter(method=MODEL)
        if own.is_empty():
            raise InputError(f"No trip that can be judged has an ETA in {' and '.join(map(repr, names))}.")
        frames = [answers]
        for name in names:
            eta_s = pl.col(eta_column(name))
            scale = own.select((eta_s / pl.col("duration_s")).median()).item()
            if not 1 / MOST_SCALE < scale < MOST_SCALE:
                raise InputError(
                    f"The ETAs in {name!r} are typically {scale:.3g} times the true durations. They must be seconds, "
                    "minutes under a name that ends in _min, or arrival times with a date, in the departures' zone."
                )
            theirs = own.drop("p10_s", "p90_s", "quantiles_below")
            frames.append(theirs.with_columns(eta_s=eta_s, mean_s=eta_s, method=pl.lit(name)))
        lacking = len(self.rows) - len(own.filter(pl.col("horizon").is_null()))
        left_out = self.left_out + Counter({f"left out of every method: no ETA in {' or '.join(names)}": lacking})
        return replace(self, answers=pl.concat(frames, how="diagonal"), left_out=left_out, compared=names)

    @property
    def labels(self) -> dict[str, str]:
        """What each method is called in a sentence, in the order of the tables."""
        return {MODEL: METHODS[MODEL]} | {name: name for name in self.compared} | METHODS

    def rows_of(self, method: str, *, with_derived: bool = False) -> pl.DataFrame:
        """One method's answers. Every method has the same rows, in the same order."""
        return (self._every_kind if with_derived else self._main).filter(method=method)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The model's answers: `start_at`, `duration_s`, `eta_s`, `mean_s`, `p10_s`, `p90_s` and the `slice_names`."""
        return self.rows_of(MODEL)

    @property
    def slice_names(self) -> list[str]:
        attributes = [name for name in self.answers.columns if name.startswith(attribute_column(""))]
        return ["kind", "hour", "distance", "roads", *attributes]

    @cached_property
    def summary(self) -> pl.DataFrame:
        """`rows` and the `FIGURES` for each `method`."""
        return summarise(self._main, "method").sort(self._method_order)

    @cached_property
    def slices(self) -> pl.DataFrame:
        """The `summary` for each `value` of each `slice`, the horizon among them. Only `kind` has derived rows."""
        groups = dict.fromkeys(self.slice_names, self._main)
        groups |= {"kind": self._every_kind, "horizon": self.answers.drop_nulls("horizon")}
        return pl.concat(
            summarise(rows, name, "method")
            .sort(name, self._method_order)
            .select(pl.lit(name).alias("slice"), pl.col(name).cast(pl.String).alias("value"), pl.exclude(name))
            for name, rows in groups.items()
        )

    @cached_property
    def calibration(self) -> dict[float, float]:
        """For each of the model's quantiles, the share of true times at or under it."""
        below = self.rows["quantiles_below"].to_numpy()
        return {level: float(np.mean(below <= index)) for index, level in enumerate(CALIBRATION_LEVELS)}

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Flat, for logging: the model's `mae_s`, a baseline's `history/mae_s`, and by kind `feed/history/mae_s`."""
        table = pl.concat([self.summary, self.slices.filter(slice="kind")], how="diagonal")
        metrics = {
            "/".join(part for part in (row["value"], row["method"], figure) if part not in (None, MODEL)): row[figure]
            for row in table.iter_rows(named=True)
            for figure in ("rows", *FIGURES)
            if row[figure] is not None
        }
        for name in self.compared:
            metrics |= dict(
                zip((f"{name}/gain_s{end}" for end in ("", "_low", "_high")), self.gains[name], strict=True)
            )
        if self._without_slow:
            metrics |= {"slow/rows": self.rows["slow"].sum(), "without_slow/mae_s": self._without_slow.mae_s}
        return metrics

    @property
    def mae_s(self) -> float:
        return self.summary.filter(method=MODEL)["mae_s"].item()

    @cached_property
    def gains(self) -> dict[str, Difference]:
        """For each other method, the seconds of error per row that the model saves, with a 95% interval."""
        return {name: self._gain(name) for name in self.summary["method"] if name != MODEL}

    @property
    def loses_to_history(self) -> bool:
        """Over every kind of question together, and beyond the 95% interval."""
        return self._gain("history", with_derived=True).high < 0

    @property
    def by_kind(self) -> list[str]:
        """A sentence for each kind of question."""
        table, sentences = self.slices.filter(slice="kind"), []
        history_s = dict(table.filter(method="history").select("value", "mae_s").iter_rows())
        asked_as = dict(self._every_kind.group_by("kind").agg(pl.col("asked_as").mode().min()).iter_rows())
        for row in table.filter(method=MODEL).iter_rows(named=True):
            kind, method = row["value"], Method(int(self.methods[asked_as[row["value"]]]))
            rival = f" (history {history_s[kind]:.1f} s)" if kind in history_s else ""
            sentences.append(
                f"{KINDS[kind][0].upper()}{KINDS[kind][1:]}: {row['rows']:,} judged, mean error {row['mae_s']:.1f} s"
                f"{rival}, range held {row['coverage_pct']:.0f}%.{ANSWERED_BY[method]}"
            )
        return sentences

    @property
    def scope(self) -> str:
        """What was judged, derived questions aside."""
        counts = self.rows.group_by("kind").len().sort("kind").iter_rows()
        kinds = " and ".join(f"{rows:,} {KINDS[kind]}" for kind, rows in counts)
        day = local(pl.col("start_at"), self.zone).dt.date()
        first, last = self.rows.select(first=day.min(), last=day.max()).row(0)
        period = f"on {first}" if first == last else f"from {first} to {last}"
        return f"{kinds} {period}, {'with' if self.had_live_data else 'without'} live data"

    @property
    def warnings(self) -> list[str]:
        """A sentence for each baseline that is as good as the model, or better."""
        sentences = []
        for name, gain in self.gains.items():
            if name in self.compared:
                continue
            errors = f"{self.metrics[f'{name}/mae_s']:.1f} s against the model's {self.metrics['mae_s']:.1f} s"
            if gain.mean < 0:
                doubt = ", though that may be chance" if gain.high > 0 else ""
                sentences.append(f"A baseline wins: the mean error of {METHODS[name]} is {errors}{doubt}.")
            elif gain.low <= 0:
                sentences.append(f"No clear gain over {METHODS[name]}: {errors}.")
        return sentences

    @property
    def verdicts(self) -> list[str]:
        """A sentence for each of the user's own ETAs."""
        sentences, periods = [], (self.rows["start_at"] // SHARED_TRAFFIC_S).n_unique()
        for name in self.compared:
            gain = self.gains[name]
            verdict = "is better than" if gain.low > 0 else "is worse than" if gain.high < 0 else "cannot be told from"
            doubt = f"95% interval: {gain.low:.1f} to {gain.high:.1f} s"
            if periods < FEWEST_PERIODS:
                verdict, doubt = "cannot be told from", "the trips span too little time for an interval"
            sentences.append(
                f"roadeta {verdict} {name}: a mean error of {self.mae_s:.1f} s against "
                f"{self.metrics[f'{name}/mae_s']:.1f} s on the same {len(self.rows):,} trips. "
                f"It saves {gain.mean:.1f} s a trip ({doubt})."
            )
        return sentences

    @property
    def errors(self) -> str:
        """The model's mean error, and those of the other methods."""
        others = self.summary.filter(pl.col("method") != MODEL).select("method", "mae_s").iter_rows()
        rivals = ", ".join(f"{self.labels[name]} {mae_s:.1f} s" for name, mae_s in others)
        return f"{self.mae_s:.1f} s{f' ({rivals})' if rivals else ''}"

    @property
    def about_slow(self) -> list[str]:
        """A sentence that gives the errors the other way, if some trips were too slow to learn from."""
        if not self._without_slow:
            return []
        return [
            f"That includes the trips that are far too slow for their routes, as with a meter left on. Without "
            f"those {self.rows['slow'].sum():,} it is {self._without_slow.errors}."
        ]

    @property
    def notes(self) -> list[str]:
        """The findings, in plain sentences."""
        return [
            f"{'Validated' if self.is_validation else 'Judged'} on {self.scope}.",
            *self.verdicts,
            f"Mean error {self.errors}.",
            *self.about_slow,
            f"The p10–p90 range held {self.metrics['coverage_pct']:.0f}% of the time; it should hold 80%.",
            *self.by_kind,
            *self.warnings,
            *(f"{count:,} rows {reason}." for reason, count in self.left_out.items()),
        ]

    def _gain(self, baseline: str, *, with_derived: bool = False) -> Difference:
        theirs, own = (self.rows_of(name, with_derived=with_derived) for name in (baseline, MODEL))
        errors_s = ((rows["eta_s"] - rows["duration_s"]).abs().to_numpy() for rows in (theirs, own))
        return paired_bootstrap(*errors_s, groups=own["start_at"].to_numpy() // SHARED_TRAFFIC_S)

    @cached_property
    def _every_kind(self) -> pl.DataFrame:
        return self.answers.filter(pl.col("horizon").is_null())

    @cached_property
    def _main(self) -> pl.DataFrame:
        return self._every_kind.filter(~pl.col("derived"))

    @cached_property
    def _without_slow(self) -> "Assessment | None":
        return self.where(~pl.col("slow")) if 0 < self.rows["slow"].sum() < len(self.rows) else None

    @property
    def _method_order(self) -> pl.Expr:
        return pl.col("method").cast(pl.Enum(list(self.labels)))
