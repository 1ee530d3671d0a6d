"""Everything that is to be learned from, arranged in time, and what is counted from it before any stage runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.observations import Day
from roadeta.core.settings import Settings
from roadeta.history.features import FOLDS, History
from roadeta.history.fit import build_history, guess_turn_s
from roadeta.history.season import Season
from roadeta.inference.observations import Attributes, timed_observations
from roadeta.inference.planning import Planning
from roadeta.inference.trained import TrainedModel
from roadeta.roads.network import Network
from roadeta.roads.place import calendar_of
from roadeta.roads.routing.snap import Starts
from roadeta.roads.timed_paths import TimedPaths, Timetable, join
from roadeta.training.examples import ends_of, find_attributes, gather_examples
from roadeta.training.job import Examples
from roadeta.training.split import FEWEST_DRIVES, NEVER, Split, split_time

# A trip is taken to be wrongly logged (a meter left on, ends swapped) if its time is this far from the usual.
TOO_FAST, TOO_SLOW, SLACK_S = 0.25, 3.5, 240
# Segment times are learned from trips on guessed routes only while known routes amount to less than this share of them.
SCARCE = 0.5
# Roads change. Data counts half once the average road has been driven this often since, so sparse data is never lost.
MEMORY_PASSES = 2000


@dataclass(frozen=True)
class Dataset:
    timetable: Timetable
    attributes: Attributes
    split: Split
    measured: TimedPaths  # spans and logged routes: known paths, for segment times
    given: TimedPaths  # whole trips on known paths, for the route head
    driven: TimedPaths  # those of them that vehicles drove, for route choice
    asked: pl.DataFrame  # whole trips, to be planned
    planned: TimedPaths  # those, as last planned
    leans_on_plans: bool  # segment times have to be learned from routes that we guessed
    fed: Array  # bool [segments]: a feed reports on it often
    implausible: int  # logged trips that were left out
    season: Season = field(default_factory=Season.none)
    refitting: bool = False  # the validation days are learned from too

    @classmethod
    def of(
        cls,
        days: Sequence[Day],
        network: Network,
        settings: Settings,
        parent: TrainedModel | None,
        rng: np.random.Generator,
    ) -> "Dataset":
        attributes = find_attributes(days, settings.attribute)
        examples = gather_examples(days, network, settings.attribute, rng)
        calendar = calendar_of(network, settings)
        centre = parent.estimator.timetable.centre if parent else network.centre
        timetable = Timetable(network, calendar, _typical_s(network), centre)
        spans, given, asked = (timed_observations(frame, timetable, attributes) for frame in examples)
        by_ends = examples.asked["by_ends"].to_numpy()
        slots = np.concatenate([spans.snapshot, given.snapshot[~given.under_way], asked.snapshot[by_ends]])
        split = split_time(days, calendar.zone, slots, settings.training.validation_share)
        if parent:  # days that it has learned from can neither stop a stage nor calibrate
            unseen_from = max(split.validation_from, int(parent.seen_until // SLOT_S) + 1)
            split = split._replace(
                validation_from=unseen_from if (slots >= unseen_from).sum() >= FEWEST_DRIVES else NEVER
            )

        half_life = MEMORY_PASSES * len(np.unique(spans.segment)) * spans.size / max(len(spans.segment), 1)
        spans, given_kept = (
            spans.where(_remembered(spans.snapshot, spans, split, half_life, rng)),
            _remembered(given.snapshot, spans, split, half_life, rng),
        )
        from_feed, logged = ((examples.given["source"] == source).to_numpy() for source in ("feed", "trips"))
        sound, sound_asked = from_feed | _plausible(given, timetable, split), _plausible(asked, timetable, split)
        reports = examples.spans.filter(source="feed")["segments"].explode().drop_nulls().to_numpy()
        planned = timetable.as_planned(asked, asked.planned, ends_of(examples.asked), asked.snap_m)
        measured = join([spans, given.where(sound & logged)])
        return cls(
            timetable,
            attributes,
            split,
            measured=measured,
            given=given.where(sound & (given_kept | ~from_feed)),
            driven=given.where(
                sound
                & ~from_feed
                & ~given.under_way
                & attributes.typical(given.attributes)
                & ~split.validates(given.snapshot)
            ),
            asked=examples.asked.filter(sound_asked),
            planned=planned.where(sound_asked & by_ends),
            leans_on_plans=float(measured.duration_s.sum())
            < SCARCE * float(asked.duration_s[sound_asked & by_ends].sum()),
            fed=np.bincount(reports, minlength=network.segment_count) >= 12 * len(days),
            implausible=int((~sound_asked & (examples.asked["source"] == "trips").to_numpy()).sum()),
        )

    def replanned(self, planning: Planning) -> "Dataset":
        """With every trip on the route that `planning` gives it, as it would be if it were a query."""
        return replace(self, planned=self.planned_as(self.asked, planning))

    def planned_as(self, trips: pl.DataFrame, planning: Planning) -> TimedPaths:
        """Those of these trips that have a route, and a plausible duration for it."""
        ends = ends_of(trips)
        starts = Starts.at_rest(len(ends))._replace(under_way=trips["under_way"].to_numpy())
        routes = planning.plan(trips["start_at"].to_numpy(), ends, starts)
        found = np.diff(routes.paths.ptr) > 0
        frame = trips.with_columns(*routes.paths.to_frame()).filter(found)
        drives = timed_observations(frame, self.timetable, self.attributes)
        drives = self.timetable.as_planned(drives, np.ones(drives.size, bool), ends[found], routes.snap_m[found])
        return drives.where(_plausible(drives, self.timetable, self.split))

    def sums(self) -> TimedPaths:
        return join([self.measured, self.planned.where(self.planned.whole)]) if self.leans_on_plans else self.measured

    def trips(self) -> TimedPaths:
        return join([self.given, self.planned])

    def learned(self, drives: TimedPaths) -> TimedPaths:
        """Those that are not kept for validation."""
        return drives if self.refitting else drives.where(~self.split.validates(drives.snapshot))

    def out_of_season(self, drives: TimedPaths) -> TimedPaths:
        """With the durations that they would have had on an average day."""
        factor = self.season.factor(drives.snapshot, drives.moment[drives.ptr[:-1]])
        return drives._replace(duration_s=drives.duration_s / factor)

    def folds(self, slots: Array) -> Array:
        """The fold of the history that knows nothing of each slot's day."""
        folds = self.split.folds(slots)
        return folds if self.refitting else np.where(self.split.validates(slots), FOLDS, folds)

    def history(self, supersegment: Array) -> History:
        drives = self.out_of_season(self.learned(self.sums()))
        typical = self.attributes.typical(drives.attributes)
        return build_history(
            self.timetable.network, supersegment, drives, self.split.folds(drives.snapshot), typical, drives.whole
        )

    def examples(self, drives: TimedPaths) -> Examples:
        drives = drives.take(np.argsort(drives.snapshot, kind="stable"))
        typical_s = drives.total(self.timetable.typical_s).astype(np.float32)
        return Examples(drives, self.folds(drives.snapshot), typical_s)


def _typical_s(network: Network) -> Array:
    """Rough seconds for each segment and the turn at its end, from the map alone. They place examples in time."""
    turn_s = np.full(network.segment_count, np.inf, np.float32)
    np.minimum.at(turn_s, network.turn_from, guess_turn_s(network))
    return 1.3 * network.free_flow_s + np.where(np.isfinite(turn_s), turn_s, 0)


def _remembered(slots: Array, spans: TimedPaths, split: Split, half_life: float, rng: np.random.Generator) -> Array:
    """Draws which of the drives in these slots to keep. The chance halves with every `half_life` later spans."""
    ordered = np.sort(spans.snapshot[~split.validates(spans.snapshot)])
    return rng.random(len(slots)) <= 0.5 ** ((len(ordered) - np.searchsorted(ordered, slots)) / max(half_life, 1))


def _plausible(trips: TimedPaths, timetable: Timetable, split: Split) -> Array:
    """Compare each trip with the map's time, scaled by the median of the trips in training."""
    expected_s = trips.total(timetable.typical_s) + 30
    pace = (trips.duration_s / expected_s)[~split.validates(trips.snapshot) & ~trips.under_way]
    expected_s *= np.median(pace) if len(pace) else 1
    return (trips.duration_s > TOO_FAST * (expected_s - 30)) & (trips.duration_s < TOO_SLOW * expected_s + SLACK_S)
