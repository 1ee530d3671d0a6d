"""A warm model, for asking many times."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings, Source
from roadeta.core.settings.uses import READING
from roadeta.inference.trained import TrainedModel
from roadeta.matching.disk_partitions import Mapper
from roadeta.scoring.closures import with_closures
from roadeta.scoring.conditions import checked, conditions_of
from roadeta.scoring.etas import summarise
from roadeta.scoring.live import LiveSources
from roadeta.scoring.scorer import Scored, Scorer
from roadeta.scoring.spool import Spool
from roadeta.tables.files import is_s3
from roadeta.tables.guard import guarded_settings
from roadeta.tables.read import detect_kind, list_parts, read_chunks, read_table
from roadeta.tables.write import GEO_ENDINGS, TABLE_ENDINGS, check_out, write_chunks

CHUNK_ROWS, DETAILED_CHUNK_ROWS = 200_000, 50_000


class Predictor:
    """Its methods take the flags of the commands of the same names, and their other settings, as keyword arguments.

    Live files are matched once, and then as far as they change. Frames can change unseen, so to match those only once,
    pass what `watch` returns as `live`.
    """

    def __init__(self, model: TrainedModel) -> None:
        self.model = model
        self._watched: tuple[tuple[object, object], LiveSources] | None = None

    def __repr__(self) -> str:
        return f"Predictor({self.model.settings.name!r}, version {self.model.version!r}, {self.model.network!r})"

    def score(self, queries: Source, **settings: Any) -> pl.DataFrame:
        """An ETA with its range for each query, or for each stop of a route, in order."""
        return self.run_score(guarded_settings("Predictor.score", queries=queries, **settings)).logged()

    def explain(self, queries: Source, **settings: Any) -> pl.DataFrame:
        """The parts of each ETA: the table that `score` writes to `explain`."""
        given = guarded_settings("Predictor.score", queries=queries, **settings)
        scorer = Scorer(self.model, given, self._live(given), explained=True)
        return pl.concat(
            (each.parts for each in self.score_chunks(scorer, []) if each.parts is not None), how="vertical_relaxed"
        )

    def matrix(self, places: Source, **settings: Any) -> pl.DataFrame:
        """The mean time and the distance from each place to each other, or to each of `to`, leaving `at`."""
        return self.run_matrix(guarded_settings("Predictor.matrix", places=places, **settings)).logged()

    def forecast(self, **settings: Any) -> pl.DataFrame:
        """The time and speed of every road, `horizon` minutes after `at`."""
        return self.run_forecast(guarded_settings("Predictor.forecast", **settings)).logged()

    def watch(self, live: Source = None, **settings: Any) -> LiveSources:
        """Live data to pass as `live` again and again. Its `add` appends rows."""
        return LiveSources(self.model, guarded_settings("Predictor.watch", live=live, **settings))

    def run_score(
        self,
        settings: Settings,
        progress: Progress = silent,
        *,
        keep_frame: bool = True,
        run: Mapper = map,
    ) -> Outcome:
        """`score`, with its summary. Without `keep_frame` the ETAs only go to `settings.out`, a chunk at a time."""
        check_score(settings)
        if settings.ray is not None and run is map:
            raise InputError("A Predictor scores in its own process. To score on Ray, call roadeta.score(..., ray=).")
        scorer = Scorer(self.model, settings, self._live(settings))
        counts, notes, kept = Counter[str](), list[str](), list[pl.DataFrame]()

        def frames(parts: Spool) -> Iterator[pl.DataFrame]:
            done = 0
            progress("Scoring", done, 0)
            for scored in self.score_chunks(scorer, notes, run):
                counts.update(scored.counts)
                kept.append(scored.frame if keep_frame else scored.frame.clear())
                if scored.parts is not None:
                    parts.add(scored.parts)
                progress("Scoring", done := done + scored.frame.height, 0)
                yield scored.frame

        with Spool() as parts:
            if settings.out is None:
                list(frames(parts))
            else:
                write_chunks(frames(parts), settings.out)
            if settings.explain is not None:
                write_chunks(parts, settings.explain)
        notes += [*scorer.live.notes(), *(f"Wrote {path}." for path in (settings.out, settings.explain) if path)]
        return summarise(
            kept[0] if len(kept) == 1 else pl.concat(kept, how="vertical_relaxed"), counts, settings, notes
        )

    def score_chunks(self, scorer: Scorer, notes: list[str], run: Mapper = map) -> Iterator[Scored]:
        """Read and score the scorer's queries, in order. What the reader has to say is added to `notes`."""
        settings = scorer.settings
        if settings.queries is None:
            raise InputError("Give the queries to score.")
        reading = (settings, scorer.zone, list(self.model.attributes))
        is_here, centre = run is map, self.model.network.centre

        def ready(frame: pl.DataFrame) -> pl.DataFrame:
            return frame if is_here else scorer.prepare(frame)

        if detect_kind(settings.queries, settings, among=("queries", "route_stops")) == "route_stops":
            # Whole, since a route's rows may lie anywhere.
            stops = read_table(settings.queries, "route_stops", *reading, centre=centre)
            notes += stops.notes
            yield from run(scorer.stops, [ready(stops.frame)])
            return

        def chunks() -> Iterator[pl.DataFrame]:
            rows = CHUNK_ROWS if is_here else settings.cluster.chunk_rows
            rows = min(rows, DETAILED_CHUNK_ROWS) if settings.geometry or scorer.explained else rows
            for table in read_chunks(settings.queries, "queries", *reading, rows=rows, centre=centre):
                notes.extend(table.notes)
                yield ready(table.frame)

        yield from run(scorer.queries, chunks())

    def run_matrix(self, settings: Settings, progress: Progress = silent) -> Outcome:
        """`matrix`, with its summary."""
        from roadeta.scoring.matrix import matrix

        live, times = self._live(settings), settings.at if isinstance(settings.at, list) else [settings.at]
        conditions = [conditions_of(self.model, settings.model_copy(update={"at": at}), live) for at in times or [None]]
        return checked(matrix(with_closures(self.model, settings), settings, conditions, progress), conditions)

    def run_forecast(self, settings: Settings) -> Outcome:
        """`forecast`, with its summary."""
        from roadeta.scoring.forecast import check_forecast, forecast

        check_forecast(settings)
        conditions = conditions_of(self.model, settings, self._live(settings))
        return checked(forecast(self.model, settings, conditions), [conditions])

    def _live(self, settings: Settings) -> LiveSources:
        if len(settings.live) == 1 and isinstance(settings.live[0], LiveSources):
            if settings.live[0].model is not self.model:
                raise InputError("That live data was matched for another model. Call `watch` on this predictor.")
            return settings.live[0]
        if (stamp := _stamp(settings)) is None:
            return LiveSources(self.model, settings)
        watched = self._watched
        if watched is None or watched[0][0] != stamp[0]:
            watched = stamp, LiveSources(self.model, settings)
        elif watched[0] != stamp:
            watched[1].refresh()
        self._watched = stamp, watched[1]
        return watched[1]


def check_score(settings: Settings) -> None:
    """Refuse, before any work, outputs that could not be written."""
    if not settings.geometry and str(settings.out).lower().endswith(GEO_ENDINGS):
        raise InputError(f"{settings.out} would be a map layer, which needs the routes. Add --geometry.")
    check_out(settings.out, TABLE_ENDINGS + GEO_ENDINGS * settings.geometry)
    check_out(settings.explain)


def _stamp(settings: Settings) -> tuple[object, object] | None:
    """Which live data is read and how, and what changes whenever it does; None unless it is all in local files."""
    parts = list_parts(settings.live) if settings.live else []
    if not parts or not all(isinstance(part, str) and not is_s3(part) for part in parts):
        return None
    files = [
        (part, status.st_ino, status.st_size, status.st_mtime_ns) for part in parts if (status := Path(part).stat())
    ]
    return settings.model_dump(include={"live", *READING.split()}), files
