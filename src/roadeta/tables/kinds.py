"""The kinds of table: their columns, the other names that people give them, and which are required."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from roadeta.core.observations import ENDS

Type = Literal[
    "as_given", "text", "key", "keys", "node", "nodes", "number", "degrees", "seconds", "flag", "time", "line",
    "shape", "attribute",
]  # fmt: skip


class Column(NamedTuple):
    """A column that we know. Names are compared without case, spaces or punctuation; earlier synonyms win."""

    type: Type
    synonyms: str = ""  # separated by spaces


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of table."""

    name: str
    columns: dict[str, Column]
    # Every need must be met by one of its alternatives, written as in "lat lon | geometry".
    needs: tuple[str, ...]

    @property
    def keeps_rows(self) -> bool:
        """Whether no row may be dropped. A question with a bad cell gets a status instead."""
        return self.name in ("queries", "route_stops", "places", "closures")


# A column in other units, the column that it becomes, and the factor between them.
UNITS = {
    "speed_mph": ("speed_kmh", 1.609344),
    "duration_min": ("duration_s", 60.0),
    "travel_time_min": ("travel_time_s", 60.0),
    "service_min": ("service_s", 60.0),
    "travel_min": ("travel_s", 60.0),
    "length_km": ("length_m", 1000.0),
    "length_mi": ("length_m", 1609.344),
}
ROUTE_FORMS = ("nodes", "links", "polyline", "geometry")

OSM_TAGS = (
    "highway", "maxspeed", "lanes", "name", "oneway", "junction", "service", "route", "tunnel", "motorroad",
    "access", "vehicle", "motor_vehicle", "motorcar", "hgv", "goods", "psv", "bus", "taxi", "duration",
    "maxheight", "maxwidth", "maxlength", "maxweight", "maxweightrating", "maxweight:hgv", "maxweightrating:hgv",
    "access:conditional", "vehicle:conditional", "motor_vehicle:conditional", "hgv:conditional",
    "maxweight:conditional",
)  # fmt: skip


def _position(prefix: str, others: str) -> dict[str, Column]:
    """`<prefix>_lat` and `<prefix>_lon`, also under other prefixes."""
    words = [prefix, *others.split()]
    return {
        f"{prefix}_{axis}": Column("degrees", " ".join(f"{w}_{name} {name}_{w}" for w in words for name in names))
        for axis, names in {"lat": ("lat", "latitude"), "lon": ("lon", "lng", "long", "longitude")}.items()
    }


_STAMP = "datetime gps_timestamp gps_time fix_time device_time recorded_at event_time measurement_tstamp time"
_DEPART = "departure departure_time depart depart_time start_time started_at start_at pickup_datetime pickup_time"
_ARRIVE = "arrival arrival_time arrived_at end_time ended_at end_at dropoff_datetime dropoff_time trip_end_timestamp"
_VEHICLE = "vehicle device_id device unit_id asset_id taxi_id cab_id car_id truck_id tracker_id imei vin plate ident"
_LON = "gps_lon gps_longitude lon_deg longitude_deg position_lon longitude_e7"
_PLACE = "place_id stop_id location_id name"
_LINK = "link tmc tmc_code sensor_id"

# Each column as most kinds have it.
_COLUMNS = {
    "id": Column("as_given", "query_id trip_id order_id job_id"),
    "vehicle_id": Column("key", f"{_VEHICLE} vehicle_name asset_name device_name courier_id courier parent_id"),
    "trip_id": Column("key", "trip track_id track journey_id"),
    "trace_id": Column("text", "id"),  # of a whole trace in one row
    "route_id": Column("as_given", "route tour_id"),
    "sequence": Column("number", "stop_sequence seq"),
    "timestamp": Column("time", f"{_STAMP} utc_timestamp unix_time epoch ts"),
    "depart_at": Column("time", f"{_DEPART} trip_start_timestamp timestamp datetime time"),
    "date": Column("text", "gps_date trip_date pickup_date departure_date date_utc"),
    "time_of_day": Column("text", "time departure_time start_time pickup_time gps_time"),  # beside a bare date
    "arrive_at": Column("time", _ARRIVE),
    "arrive_by": Column("time", "deadline"),
    "start_at": Column("time", "start start_time start_date starts_at valid_from since"),
    "end_at": Column("time", "end end_time end_date ends_at valid_to valid_until until"),
    **dict.fromkeys(("as_of", "known_at", "not_before"), Column("time")),
    "lat": Column("degrees", "latitude gps_lat gps_latitude lat_deg latitude_deg position_lat latitude_e7 y"),
    "lon": Column("degrees", f"longitude lng long gps_lng {_LON} x"),
    **_position("origin", "orig from start pickup pickup_centroid"),
    **_position("dest", "destination to end dropoff dropoff_centroid"),
    "origin": Column("line", "pickup pickup_location start_location"),
    "dest": Column("line", "destination dropoff dropoff_location end_location"),
    "geometry": Column("line", "geom the_geom wkt"),
    "polyline": Column("text", "encoded_polyline"),
    "nodes": Column("nodes", "node_ids osm_nodes"),
    "links": Column("keys", "link_ids"),
    "link_id": Column("key", _LINK),
    "from_node": Column("node", "from_node_id u source"),
    "to_node": Column("node", "to_node_id v target"),
    "valid": Column("flag", "is_valid gps_valid fix_valid valid_fix position_valid location_valid"),
    "ignition": Column("flag", "ignition_on ignition_status engine_on"),
    "en_route": Column("flag", "under_way in_progress"),
    "heading": Column("number", "bearing course heading_deg"),
    "vehicles": Column("number", "vehicle_count"),
    "speed_kmh": Column("number", "speed_kph speed_kmph kmh kph"),
    "speed_mph": Column("number", "mph"),
    "duration_s": Column("seconds", "duration_sec duration_seconds travel_time_s trip_seconds trip_duration duration"),
    "duration_min": Column("number", "duration_minutes travel_time_min"),
    "travel_time_s": Column("seconds", "travel_time_sec travel_time_seconds duration_s travel_time"),
    "travel_time_min": Column("number", "travel_time_minutes"),
    "service_s": Column("seconds", "service_time_s service_seconds"),
    "service_min": Column("number", "service_minutes service_time_min"),
    "travel_s": Column("seconds"),
    "length_mi": Column("number", "length_miles miles"),
    **dict.fromkeys(("travel_min", "length_m", "length_km"), Column("number")),
}


def _kind(name: str, needs: str, optional: str = "", /, **own: Column) -> Kind:
    """`needs` are separated by commas. `own` are the columns that differ from the usual."""
    names = [column for column in re.findall(r"\w+", f"{needs} {optional}") if column not in own]
    return Kind(name, own | {column: _COLUMNS[column] for column in names}, tuple(needs.split(",")))


_ROUTE = f"{' '.join(ENDS)} | nodes | links | polyline | geometry | origin dest"
_POINT = Column("line", "geom the_geom wkt position coordinates coords lat_lon lat_lng lon_lat point location")
_FIX = "vehicle_id trip_id trace_id time_of_day valid ignition speed_kmh speed_mph heading known_at"
_DURATION = "duration_s | duration_min | arrive_at | geometry | polyline"
_READING = "travel_time_s | travel_time_min | speed_kmh | speed_mph"
_START = "en_route heading vehicle_id"
_KINDS = (
    _kind("points", "timestamp | date, lat lon | geometry | polyline", _FIX, geometry=_POINT),
    _kind("trips", f"{_ROUTE}, depart_at, {_DURATION}", "id vehicle_id date time_of_day as_of known_at"),
    _kind("queries", f"id, {_ROUTE}, depart_at | arrive_by", f"date time_of_day as_of {_START}"),
    _kind("feed", f"timestamp | date, link_id | from_node to_node, {_READING}", "time_of_day vehicles known_at"),
    _kind(
        "stops",
        "vehicle_id, arrive_at, depart_at",
        arrive_at=Column("time", "arrival arrival_time arrived_at"),
        depart_at=Column("time", "departure departure_time departed_at"),
    ),
    _kind(
        "route_stops",
        "route_id, sequence, lat lon | geometry, depart_at",
        f"date time_of_day service_s service_min not_before travel_s travel_min as_of {_START}",
        id=Column("as_given", "stop_id"),
        depart_at=Column("time", _DEPART),
        geometry=_POINT,
    ),
    _kind("places", "id, lat lon | geometry", _START, id=Column("as_given", _PLACE), geometry=_POINT),
    _kind(
        "links",
        "link_id, from_lat from_lon to_lat to_lon | geometry",
        "from_node to_node length_m length_km length_mi speed_kmh speed_mph",
        link_id=Column("key", f"{_LINK} id"),
        **_position("from", "start") | _position("to", "end") | dict.fromkeys(OSM_TAGS, Column("text")),
    ),
    _kind(
        "closures",
        "geometry | link_id | from_node to_node",
        "start_at end_at speed_kmh speed_mph",
        id=Column("key", "closure_id"),
        geometry=Column("shape", "geom the_geom wkt"),
    ),
)
KINDS = {kind.name: kind for kind in _KINDS}
