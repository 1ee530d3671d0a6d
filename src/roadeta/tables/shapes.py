"""Reads lines and points in any common spelling as lists of `[lon, lat]`."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, pointers
from roadeta.tables.cells import refuse_long_routes, text

LINE = pl.List(pl.Array(pl.Float64, 2))


def line(cells: pl.Series) -> pl.Series:
    """WKT, WKB, GeoJSON, or a list of positions, as text or not. A point is a line of one position."""
    if cells.dtype == pl.Struct and "coordinates" in cells.struct.fields:
        cells = cells.struct.field("coordinates")
    if cells.dtype == LINE:
        lines = cells
    elif isinstance(cells.dtype, pl.List | pl.Array):
        lines = _from_lists(cells) if cells.dtype.inner.is_nested() else pl.Series([None] * len(cells), dtype=LINE)
    else:
        lines = _from_shapes(_parse(cells))
    refuse_long_routes(lines)
    return lines


def holds_positions(cells: pl.Series) -> bool:
    """Whether a `polyline` column holds coordinates. An encoded polyline never has a digit in it."""
    if cells.dtype != pl.String:
        return cells.dtype.is_nested()
    return cells.str.contains(r"\d[\s,]+-?\d").sum() * 2 > (cells.str.len_bytes() > 2).sum()


def _from_lists(cells: pl.Series) -> pl.Series:
    position = pl.element().list
    pair = pl.concat_arr(position.get(0, null_on_oob=True), position.get(1, null_on_oob=True))
    return cells.cast(pl.List(pl.List(pl.Float64))).list.eval(pair)


def _parse(cells: pl.Series) -> Array:
    import shapely

    if cells.dtype == pl.Binary:
        return shapely.from_wkb(cells.to_numpy(), on_invalid="ignore")
    if cells.dtype == pl.Object:
        cells = pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    cells = text(cells).str.replace(r"^SRID=4326;", "")
    is_list = cells.str.starts_with("[")
    geojson = '{"type":"LineString","coordinates":' + cells.str.replace_many(["(", ")"], ["[", "]"]) + "}"
    cells = geojson.zip_with(is_list, cells)
    is_json = cells.str.starts_with("{").fill_null(False).to_numpy()
    is_hex = cells.str.contains("^0[01]").fill_null(False).to_numpy()
    values = cells.to_numpy()
    shapes = np.empty(len(cells), object)
    for rows, parse in (
        (is_json, shapely.from_geojson),
        (is_hex, shapely.from_wkb),
        (~is_json & ~is_hex, shapely.from_wkt),
    ):
        shapes[rows] = parse(values[rows], on_invalid="ignore")
    return shapes


def _from_shapes(shapes: Array) -> pl.Series:
    import pyarrow as pa
    import shapely

    # GIS programs often save a line as a collection of parts.
    in_parts = shapely.get_type_id(shapes) == shapely.GeometryType.MULTILINESTRING
    whole = in_parts & (shapely.get_num_geometries(shapes) == 1)
    shapes[whole] = shapely.get_geometry(shapes[whole], 0)
    shapes[in_parts & ~whole] = shapely.line_merge(shapes[in_parts & ~whole], directed=True)
    usable = np.isin(shapely.get_type_id(shapes), [shapely.GeometryType.POINT, shapely.GeometryType.LINESTRING])
    shapes[~usable] = None
    positions = pa.FixedSizeListArray.from_arrays(shapely.get_coordinates(shapes).ravel(), 2)
    ptr = pointers(shapely.get_num_coordinates(shapes))
    return pl.Series(pa.LargeListArray.from_arrays(ptr, positions, mask=pa.array(~usable)))
