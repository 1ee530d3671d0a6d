"""Reads lines, points and areas in any common spelling."""

import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from roadeta.core.arrays import Array, pointers
from roadeta.tables.cells import refuse_long_routes, text

Centre = tuple[float, float]  # of the map: lat, lon

LINE = pl.List(pl.Array(pl.Float64, 2))
_COORDINATES = [(f"{end}lat", f"{end}lon") for end in ("", "origin_", "dest_")]
_SCALES = (1e6, 1e7, 2**31 / 180, 3.6e6)  # microdegrees, most trackers' unit, FIT's semicircles, milliseconds of arc
_WKB_HEADER_BYTES = 9
_REGION = 2.0  # degrees from the centre within which a position may well be meant
_SWAPPED = pl.concat_arr(pl.element().arr.get(1), pl.element().arr.get(0))
_PAIR = r"^[(\[]?\s*(-?\d+\.\d+)\s*[,; ]\s*(-?\d+\.\d+)\s*[)\]]?$"


def line(cells: pl.Series) -> pl.Series:
    """WKT, WKB, GeoJSON, or a list of positions, as text or not. A point is a line of one position."""
    if cells.dtype == pl.Struct and "coordinates" in cells.struct.fields:
        cells = cells.struct.field("coordinates")
    if isinstance(cells.dtype, pl.List | pl.Array):
        lines = cells if cells.dtype == LINE else _from_lists(cells)
    else:
        lines = _from_shapes(_parse(cells))
    refuse_long_routes(lines)
    return lines


def outline(cells: pl.Series) -> pl.Series:
    """A line or an area as WKB in degrees, from any spelling that `line` takes."""
    if cells.dtype.is_nested():
        cells = pl.Series([cell and json.dumps(cell) for cell in cells.to_list()], dtype=pl.String, strict=False)
    shapes = shapely.force_2d(_parse(cells))
    is_usable = (shapely.get_dimensions(shapes) > 0) & (np.abs(shapely.bounds(shapes)) <= [180, 90, 180, 90]).all(1)
    return pl.Series(shapely.to_wkb(np.where(is_usable, shapes, None)).tolist(), dtype=pl.Binary)


def as_wkt(lines: pl.Series) -> pl.Series:
    """From the little-endian WKB that scoring makes. Routes share most of their points, so each is spelled once."""
    bodies = lines.bin.slice(_WKB_HEADER_BYTES).fill_null(b"").to_arrow()
    ptr = pointers(pc.binary_length(bodies).to_numpy() // 16)
    points = pa.Array.from_buffers(pa.binary(16), ptr[-1], [None, bodies.buffers()[2]]).dictionary_encode()
    lon_lat = np.frombuffer(b"".join(points.dictionary.to_pylist())).reshape(-1, 2).round(7)
    spelled = pl.DataFrame(lon_lat, orient="row").select(pl.concat_str(pl.all(), separator=" ")).to_series().to_arrow()
    lists = pa.LargeListArray.from_arrays(ptr, spelled.take(points.indices), mask=lines.is_null().to_arrow())
    return "LINESTRING (" + pl.Series(pc.binary_join(lists, pa.scalar(", ", pa.large_string()))) + ")"


def holds_positions(cells: pl.Series) -> bool:
    """Whether a `polyline` column holds coordinates. An encoded polyline never has a digit in it."""
    if cells.dtype != pl.String:
        return cells.dtype.is_nested()
    return cells.str.contains(r"\d[\s,]+-?\d").sum() * 2 > (cells.str.len_bytes() > 2).sum()


def fit_to_map(frame: pl.DataFrame, centre: Centre, *, may_be_off: bool) -> dict[str, pl.Expr]:
    """How to scale or swap a file's coordinates, in words and deed, judged by the middle of these rows.

    Questions `may_be_off` the map, so theirs are swapped only if they are far off as written.
    """

    def away(lat_lon: Array) -> float:
        return float(np.hypot(*((lat_lon - centre + 180) % 360 - 180)))

    changes, names = {}, set(frame.columns)
    for pair in _COORDINATES:
        if names.issuperset(pair) and (abs(frame.get_column(pair[0]).to_numpy()) > 1e5).any():
            middle = np.array([frame[name].median() for name in pair], float)
            scale = _SCALES[np.argmin([away(middle / scale) for scale in _SCALES])]
            if away(middle / scale) < _REGION:
                changes[f"{' and '.join(pair)} are read as degrees × {scale:,.0f}"] = pl.col(pair) / scale
    for name in sorted(names & {"geometry", "origin", "dest"}):
        if frame[name].dtype == LINE and len(firsts := frame[name].list.first().drop_nulls()):
            middle = np.median(firsts.to_numpy(), axis=0)
            if away(middle[::-1]) > max(4 * away(middle), _REGION * may_be_off):
                changes[f"{name} is read with latitude first"] = pl.col(name).list.eval(_SWAPPED)
    return changes


def _from_lists(cells: pl.Series) -> pl.Series:
    if not getattr(cells.dtype, "inner", pl.Null).is_nested():  # each cell is one position
        return line(cells.cast(pl.List(pl.Float64)).cast(pl.List(pl.String)).list.join(" "))
    pair = pl.concat_arr(pl.element().list.get(index, null_on_oob=True) for index in (0, 1))
    return cells.cast(pl.List(pl.List(pl.Float64))).list.eval(pair)


def _parse(cells: pl.Series) -> Array:
    if cells.dtype == pl.Binary:
        return shapely.from_wkb(cells.to_numpy(), on_invalid="ignore")
    if cells.dtype == pl.Object:
        cells = pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    cells = text(cells).str.replace(r"^SRID=4326;", "").str.replace(_PAIR, "POINT($1 $2)")
    is_list = cells.str.starts_with("[")
    geojson = '{"type":"LineString","coordinates":' + cells.str.replace_many(["(", ")"], ["[", "]"]) + "}"
    cells = geojson.zip_with(is_list, cells)
    shapes = np.empty(len(cells), object)
    for start, parse in ((r"^\{", shapely.from_geojson), ("^0[01]", shapely.from_wkb), ("^[A-Za-z]", shapely.from_wkt)):
        rows = cells.str.contains(start).fill_null(False)
        shapes[rows.to_numpy()] = parse(cells.filter(rows).to_numpy(), on_invalid="ignore")
    return shapes


def _from_shapes(shapes: Array) -> pl.Series:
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
