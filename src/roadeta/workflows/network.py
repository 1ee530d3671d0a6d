"""`roadeta network`: a map in, its segments and turns out."""

from pathlib import Path

from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.roads.export import segment_layer, segment_table, turn_layer
from roadeta.roads.place import zone_of
from roadeta.roads.sources import load_network
from roadeta.tables.files import is_name
from roadeta.tables.write import GEO_ENDINGS, atomic_path, check_out, write_geo

GEOPARQUET_ENDINGS = (".parquet", ".geoparquet")


def network(settings: Settings, progress: Progress = silent) -> Outcome:
    """Build the network and return its segments. A GeoPackage also gets a layer of the legal turns."""
    check_out(settings.out, GEO_ENDINGS + GEOPARQUET_ENDINGS)
    if is_name(settings.map) and settings.out and Path(settings.map).resolve() == Path(settings.out).resolve():
        raise InputError(f"--out {settings.out} is the map itself. Name another file.")
    progress("Building the network", 0, 0)
    built = load_network(settings)
    notes = [
        f"{built.segment_count:,} segments ({built.length_m.sum() / 1000:,.0f} km) and {built.turn_legal.sum():,} "
        f"legal turns, in the time zone {zone_of(built, settings)}.",
        *([f"{len(built.timed_turn):,} of those turns are banned at some hours."] if len(built.timed_turn) else []),
        *(f"Dropped {count:,} {reason}." for reason, count in built.dropped.items()),
    ]
    if settings.map is None:
        notes.append("osmnx does not download turn restrictions. For those, give an OSM extract as the map.")
    if settings.out is not None:
        progress("Writing", 0, 0)
        if str(settings.out).lower().endswith(GEOPARQUET_ENDINGS):
            with atomic_path(settings.out) as draft:
                segment_layer(built).to_parquet(draft)
        else:
            write_geo({"segments": segment_layer(built), "turns": turn_layer(built)}, settings.out)
        notes.append(f"Wrote {settings.out}.")
    return Outcome(segment_table(built), notes)
