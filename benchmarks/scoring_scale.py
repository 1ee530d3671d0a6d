"""The ways in to scoring, from one query to ten million, on `sf` without live data.

Each figure is the CPU time of one call. The command line and `roadeta.score` load the model each time; the other two
are warm. MLflow's `pyfunc` model takes and gives pandas frames.
"""

import tempfile
from pathlib import Path

import polars as pl

import roadeta
from benchmarks.harness import Row, command_cost, cpu_time, model_of
from benchmarks.scoring import many
from roadeta.registry.packaging import write_package

SIZES = (1, 1000, 1_000_000)
REPEATS = 10


def run(data: Path) -> list[Row]:
    model, real = model_of("sf"), pl.read_parquet(data / "sf" / "queries.parquet")
    tables = [many(real, size) for size in SIZES]
    with tempfile.TemporaryDirectory() as folder:
        asked, out = Path(folder, "queries.parquet"), Path(folder, "etas.parquet")

        def command(parts):
            pl.concat(part.lazy() for part in parts).sink_parquet(asked)
            return command_cost("score", asked, "--model", model, "--out", out)

        commands, longest = [command([table]) for table in tables], command([tables[-1]] * REPEATS)
        predictor = roadeta.load(model)
        write_package(predictor.model, {}, Path(folder, "package"))
        served = _load_pyfunc(Path(folder, "package"))

    def row(measure, seconds):
        return Row(measure, " / ".join(f"{s * 1000:.1f} ms" if s < 1 else f"{s:.1f} s" for s in seconds))

    def calls(score, tables):
        score(tables[1])
        return [cpu_time(lambda table=table: score(table))[1] for table in tables]

    sizes, million = " / ".join(f"{size:,}" for size in SIZES), commands[-1]
    return [
        row(f"Command line, {sizes} queries", [cost.cpu_s for cost in commands]),
        row("`roadeta.score`", calls(lambda table: roadeta.score(table, model=model), tables)),
        row("`Predictor.score`", calls(predictor.score, tables)),
        row("MLflow `predict`", calls(served.predict, [table.to_pandas() for table in tables])),
        Row(
            "Peak memory of the command, one and ten million queries",
            f"{million.peak_mb:,.0f} and {longest.peak_mb:,.0f} MB",
            note=f"{longest.peak_mb / million.peak_mb:.2f} times; ten million take {longest.cpu_s:.0f} CPU-s",
        ),
    ]


def _load_pyfunc(folder):
    import mlflow.pyfunc  # only after roadeta.registry has turned its telemetry off

    return mlflow.pyfunc.load_model(str(folder))
