"""The report: one HTML file that needs nothing else, and holds aggregates only."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from roadeta.core.metrics import BAD_S, BAD_SHARE
from roadeta.core.observations import attribute_column
from roadeta.evaluation.assessment import METHODS, MODEL, Assessment
from roadeta.evaluation.slices import KINDS, MOST_LISTED_VALUES, THIN_PASSES, THIN_SHARES
from roadeta.inference.trained import TrainedModel
from roadeta.report.charts import Chart, line_chart
from roadeta.report.comparison import Comparison, compare, paired_errors
from roadeta.report.dropped import by_source
from roadeta.report.speed_map import speed_map
from roadeta.tables.write import atomic_path

FEWEST_ROWS = 10  # a smaller group's figures are noise, and would come close to describing single trips
IDEAL = ""  # the calibration chart's diagonal, under a name that no method can have


def write_report(
    path: Path | str,
    assessment: Assessment,
    model: TrainedModel,
    dropped: Mapping[str, int],
    *,
    read: Mapping[str, int] = {},
    notes: Sequence[str] = (),
    title: str = "",
    with_places: bool = False,
) -> None:
    """Write the report. `dropped` counts the input rows that were not used, by reason, and `read` all, by source.

    `notes` are sentences that qualify the headline figures.

    `with_places` adds the map and the attributes' values, for a file that the user has asked for. In a fleet of any
    size, the roads to one driver's home stand out by their data and their speeds, and a value can name a depot.
    """
    slices = assessment.slices.filter(pl.col("rows") >= FEWEST_ROWS)
    headings = _headings(model.attributes if with_places else {})
    without_yours = slices.filter(~pl.col("method").is_in(assessment.compared))
    errors = {name: paired_errors(assessment, name) for name in assessment.compared}
    comparisons = {name: compare(rows) for name, rows in errors.items()}
    page = _templates().get_template("report.html")
    text = page.render(
        title=title or f"Model {model.settings.name}",
        version=model.version,
        assessment=assessment,
        notes=[*assessment.about_slow, *notes],
        summary={row["method"]: row for row in assessment.summary.iter_rows(named=True)},
        methods=METHODS | {name: f"yours ({name})" for name in assessment.compared} | {IDEAL: "perfect"},
        styles={name: name for name in METHODS} | _compared_styles(assessment) | {IDEAL: "ideal"},
        # The user's best ETAs lead: those are the ones to beat.
        comparisons=dict(sorted(comparisons.items(), key=lambda item: item[1].gain.mean)),
        compared_groups={name: _compared_groups(rows, headings) for name, rows in errors.items()},
        # The user's ETAs were made once, and cannot be asked for at another horizon.
        charts={
            name: _error_chart(rows.filter(slice=name), name)
            for name, rows in {"hour": slices, "distance": slices, "horizon": without_yours}.items()
        },
        calibration=_calibration_chart(assessment.calibration),
        headings=headings,
        groups=_groups(without_yours, headings),
        kinds=KINDS,
        dropped=by_source({**dropped, **assessment.left_out}, read),
        map=speed_map(model) if with_places else None,
        is_osm=model.network.link_id.is_null().all(),
    )
    with atomic_path(Path(path)) as temporary:
        temporary.write_text(text, "utf-8")


def _templates() -> Environment:
    loader = PackageLoader(__package__, "page")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["figure"] = lambda value, style="{:,.1f}": "–" if value is None else style.format(value)
    templates.globals["asset"] = lambda name: (files(__package__) / "page" / name).read_text("utf-8")
    templates.globals["limits"] = {
        "bad_s": BAD_S,
        "bad_share": BAD_SHARE,
        "thin_passes": THIN_PASSES,
        "thin_shares": list(THIN_SHARES),
        "fewest_rows": FEWEST_ROWS,
    }
    return templates


def _compared_styles(assessment: Assessment) -> dict[str, str]:
    """A column's name is the user's text, so it never becomes a CSS class."""
    return {name: f"yours yours-{index % 3}" for index, name in enumerate(assessment.compared)}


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
    labels = dict(rows.select("x", "value").iter_rows())
    if name == "hour":
        labels = {hour: f"{hour:02}" for hour in range(min(labels), max(labels) + 1)}
    return line_chart(series, labels, " s")


def _calibration_chart(shares: Mapping[float, float]) -> Chart:
    tenths = {q: share for q, share in shares.items() if round(100 * q) % 10 == 0}
    series = {MODEL: {q: 100 * share for q, share in tenths.items()}, IDEAL: {q: 100 * q for q in tenths}}
    return line_chart(series, {q: f"{q:.0%}" for q in tenths}, "%")


def _headings(attributes: Mapping[str, list[str]]) -> dict[str, str]:
    """For each slice that is listed."""
    headings = {"kind": "Kind of question", "distance": "Trip length", "roads": "Roads on the route"}
    for name, values in attributes.items():
        if len(values) <= MOST_LISTED_VALUES and not name.lower().endswith("_id"):
            headings[attribute_column(name)] = f"By {name}"
    return headings | {"horizon": "Asked ahead by", "hour": "Hour of departure"}


def _groups(slices: pl.DataFrame, headings: Mapping[str, str]) -> dict[str, list[dict[str, Any]]]:
    """For each slice, the model's figures for each value, beside the best baseline's error."""
    is_model = pl.col("method") == MODEL
    table = slices.with_columns(best_baseline_s=pl.col("mae_s").filter(~is_model).min().over("slice", "value"))
    return {name: table.filter(is_model, slice=name).to_dicts() for name in headings}


def _compared_groups(errors: pl.DataFrame, headings: Mapping[str, str]) -> dict[str, dict[str, Comparison]]:
    """For each slice, the comparison for each value."""
    return {
        name: {
            str(value): compare(rows)
            for (value,), rows in errors.sort(name).group_by(name, maintain_order=True)
            if len(rows) >= FEWEST_ROWS
        }
        for name in headings
        if name in errors
    }
