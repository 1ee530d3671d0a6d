"""The report: one HTML file that needs nothing else, and holds aggregates only."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, StrictUndefined

from roadeta.core.metrics import BAD_S, BAD_SHARE
from roadeta.core.observations import attribute_column
from roadeta.evaluation.assessment import METHODS, MODEL, Assessment
from roadeta.evaluation.slices import KINDS, MOST_LISTED_VALUES, THIN_PASSES
from roadeta.inference.trained import TrainedModel
from roadeta.report.charts import Chart, line_chart
from roadeta.report.speed_map import speed_map
from roadeta.tables.write import atomic_path

FEWEST_ROWS = 10  # a smaller group's figures are noise, and would come close to describing single trips


def write_report(
    path: Path | str, assessment: Assessment, model: TrainedModel, dropped: Mapping[str, int], *, title: str = ""
) -> None:
    """Write the report. `dropped` counts the input rows that were not used, by reason."""
    assets = files(__package__) / "page"
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda value, style="{:,.1f}": "–" if value is None else style.format(value)
    slices = assessment.slices.filter(pl.col("rows") >= FEWEST_ROWS)
    page = environment.from_string((assets / "report.html").read_text("utf-8")).render(
        style=(assets / "report.css").read_text("utf-8"),
        script=(assets / "map.js").read_text("utf-8"),
        title=title or f"Model {model.settings.name}",
        version=model.version,
        assessment=assessment,
        summary={row["method"]: row for row in assessment.summary.iter_rows(named=True)},
        methods=METHODS,
        charts={name: _error_chart(slices.filter(slice=name), name) for name in ("hour", "distance", "horizon")},
        calibration=_calibration_chart(assessment.calibration),
        groups=_groups(slices, model),
        dropped=sorted({**dropped, **assessment.left_out}.items(), key=lambda item: -item[1]),
        map=speed_map(model),
        is_osm=model.network.link_id.is_null().all(),
        limits={"bad_s": BAD_S, "bad_share": BAD_SHARE, "thin_passes": THIN_PASSES, "fewest_rows": FEWEST_ROWS},
    )
    with atomic_path(Path(path)) as temporary:
        temporary.write_text(page, "utf-8")


def _error_chart(rows: pl.DataFrame, name: str) -> Chart | None:
    """The mean error of each method but speed limits, beside which the others would be one flat line."""
    rows = rows.filter(pl.col("method") != "speed_limits")
    if rows.is_empty():
        return None
    rows = rows.with_columns(x=pl.col("value").cast(pl.Int64) if name == "hour" else pl.col("value").rle_id())
    series = {
        str(method): dict(part.select("x", "mae_s").iter_rows())
        for (method,), part in rows.group_by("method", maintain_order=True)
    }
    return line_chart(series, dict(rows.select("x", "value").iter_rows()), " s")


def _calibration_chart(shares: Mapping[float, float]) -> Chart:
    series = {MODEL: {q: 100 * share for q, share in shares.items()}, "ideal": {q: 100 * q for q in shares}}
    return line_chart(series, {q: f"p{100 * q:.0f}" for q in shares}, "%")


def _groups(slices: pl.DataFrame, model: TrainedModel) -> dict[str, list[dict[str, Any]]]:
    """Under a heading for each slice, the model's figures for each value, beside the best baseline's error."""
    headings = {"kind": "Kind of question", "roads": "Roads on the route"}
    for name, values in model.attributes.items():
        if len(values) <= MOST_LISTED_VALUES and not name.lower().endswith("_id"):
            headings[attribute_column(name)] = f"Attribute {name}"
    headings |= {"distance": "Distance", "horizon": "Asked ahead by", "hour": "Hour of departure"}

    is_model = pl.col("method") == MODEL
    table = slices.with_columns(
        best_baseline_s=pl.col("mae_s").filter(~is_model).min().over("slice", "value"),
        value=pl.when(slice="kind").then(pl.col("value").replace(KINDS)).otherwise("value"),
    ).filter(is_model)
    return {heading: table.filter(slice=name).to_dicts() for name, heading in headings.items()}
