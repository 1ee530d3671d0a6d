"""Two one-thread Ray workers against one, in wall time on one machine, start-up aside.

A training stage runs 240 steps of its usual global batch, and is timed from its first checkpoint to its last. Matching
and scoring run 24 jobs, and are timed from the eighth result on.
"""

import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import Row, model_of
from benchmarks.jobs import jobs_of, settings_of
from roadeta.cluster.compute import computing
from roadeta.core.outcome import silent
from roadeta.core.settings import Settings
from roadeta.matching.passages import PassageFinder
from roadeta.registry.models import load_model
from roadeta.scoring.live import LiveSources
from roadeta.scoring.scorer import Scorer
from roadeta.tables.read import read_table

STEPS, JOBS, WARM_UP_JOBS = 240, 24, 8
POINTS, QUERIES = 250_000, 25_000  # in a job


def run(data: Path) -> list[Row]:
    jobs = {f"`{case}` {name}": job for case in ("porto", "sf") for name, job in jobs_of(data, case, STEPS).items()}
    tasks = sf_tasks(data)
    one, two = (rates(workers, jobs, tasks) for workers in (1, 2))
    return [
        Row(name, f"{one[name]:,.1f} with one, {two[name]:,.1f} with two", note=f"{two[name] / one[name]:.2f} times")
        for name in one
    ]


def sf_tasks(data: Path) -> dict:
    """For each, a function, a job to repeat, and the job's rows."""
    model, settings = load_model(model_of("sf")), settings_of(data, "sf")
    points = read_table(settings.points, "points", settings, model.zone).frame.sort("vehicle_id").head(POINTS)
    queries = read_table(data / "sf" / "queries.parquet", "queries", settings, model.zone, settings.attribute).frame
    queries = queries.head(QUERIES)
    scorer = Scorer(model, Settings(), LiveSources(model, Settings()))
    return {
        "`sf` matching, points/s": (PassageFinder(model.network, settings.matching), (points, None), points.height),
        "`sf` scoring, queries/s": (scorer.queries, queries, queries.height),
    }


def rates(workers: int, jobs: dict, tasks: dict) -> dict[str, float]:
    found = {}
    with computing(Settings(ray="local", workers=workers, cluster={"cpus_per_worker": 1})) as compute:
        for name, (function, job, rows) in tasks.items():
            found[name] = rows * pace(compute.run(function, [job] * JOBS), WARM_UP_JOBS - 1)
        with compute.training() as loop:
            for name, job in jobs.items():
                arrivals = [(checkpoint.step, time.perf_counter()) for checkpoint in loop.runner(job, None, silent)]
                (first, started), (last, ended) = arrivals[0], arrivals[-1]
                found[f"{name}, steps/s"] = (last - first) / (ended - started)
    return found


def pace(results: Iterable, first: int) -> float:
    """Results per second."""
    times = [time.perf_counter() for _ in results][first:]
    return (len(times) - 1) / (times[-1] - times[0])
