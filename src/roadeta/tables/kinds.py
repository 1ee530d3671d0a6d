"""The kinds of table: their columns, the other names that people give them, and which are required."""

from dataclasses import dataclass
from typing import Literal

from roadeta.core.observations import ENDS

Type = Literal[
    "as_given", "text", "key", "keys", "node", "nodes", "number", "degrees", "seconds", "flag", "time", "line",
    "attribute",
]  # fmt: skip


@dataclass(frozen=True)
class Column:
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
    keeps_rows: bool = False  # it is answered row by row, so a bad cell becomes null and its row stays


# A column in other units, the column that it becomes, and the factor between them.
UNITS = {
    "speed_mph": ("speed_kmh", 1.609344),
    "duration_min": ("duration_s", 60.0),
    "travel_time_min": ("travel_time_s", 60.0),
    "service_min": ("service_s", 60.0),
    "travel_min": ("travel_s", 60.0),
    "length_km": ("length_m", 1000.0),
}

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
    spellings = {"lat": ("lat", "latitude"), "lon": ("lon", "lng", "long", "longitude")}
    return {
        f"{prefix}_{axis}": Column("degrees", " ".join(f"{w}_{name} {name}_{w}" for w in words for name in names))
        for axis, names in spellings.items()
    }


_POSITION = {
    "lat": Column("degrees", "latitude gps_lat gps_latitude lat_deg latitude_deg position_lat y"),
    "lon": Column("degrees", "longitude lng long gps_lon gps_lng gps_longitude lon_deg longitude_deg position_lon x"),
}
_GEOMETRY = {"geometry": Column("line", "geom the_geom wkt")}
_VEHICLE = {
    "vehicle_id": Column(
        "key", "vehicle device_id device unit_id asset_id taxi_id cab_id car_id truck_id tracker_id imei vin plate"
    )
}
_HEADING = {"heading": Column("number", "bearing course heading_deg")}
_START = {"en_route": Column("flag", "under_way in_progress"), **_HEADING, **_VEHICLE}
_CLOCK = {
    "timestamp": Column(
        "time", "datetime gps_timestamp gps_time fix_time device_time recorded_at event_time time unix_time epoch ts"
    ),
    "date": Column("text"),
}
_KNOWN_AT = {"known_at": Column("time")}
_SPEED = {"speed_kmh": Column("number", "speed_kph speed_kmph kmh kph"), "speed_mph": Column("number", "mph")}
_LINK = {
    "link_id": Column("key", "link"),
    "from_node": Column("node", "from_node_id u source"),
    "to_node": Column("node", "to_node_id v target"),
}
_DEPART = "departure departure_time depart depart_time start_time started_at start_at pickup_datetime pickup_time"
_ARRIVE = "arrival arrival_time arrived_at end_time ended_at end_at dropoff_datetime dropoff_time"
_ROUTE = {
    "id": Column("as_given", "query_id trip_id order_id job_id"),
    **_position("origin", "orig from start pickup"),
    **_position("dest", "destination to end dropoff"),
    "nodes": Column("nodes", "node_ids osm_nodes"),
    "links": Column("keys", "link_ids"),
    "polyline": Column("text", "encoded_polyline"),
    **_GEOMETRY,
    "depart_at": Column("time", f"{_DEPART} timestamp datetime time"),
    "date": Column("text"),
    "as_of": Column("time"),
}
_A_ROUTE = f"{' '.join(ENDS)} | nodes | links | polyline | geometry"

_KINDS = (
    Kind(
        "points",
        {
            **_VEHICLE,
            "trip_id": Column("key", "trip track_id track journey_id"),
            **_CLOCK,
            **_POSITION,
            **_GEOMETRY,
            "polyline": Column("text"),
            "ignition": Column("flag", "ignition_on ignition_status engine_on"),
            **_SPEED,
            **_HEADING,
            **_KNOWN_AT,
        },
        ("timestamp | date", "lat lon | geometry | polyline"),
    ),
    Kind(
        "trips",
        {
            **_ROUTE,
            **_VEHICLE,
            "duration_s": Column(
                "seconds", "duration_sec duration_seconds travel_time_s trip_seconds trip_duration duration"
            ),
            "duration_min": Column("number", "duration_minutes travel_time_min"),
            "arrive_at": Column("time", _ARRIVE),
            **_KNOWN_AT,
        },
        (_A_ROUTE, "depart_at", "duration_s | duration_min | arrive_at | geometry | polyline"),
    ),
    Kind(
        "queries",
        {**_ROUTE, **_START, "arrive_by": Column("time", "deadline")},
        ("id", _A_ROUTE, "depart_at | arrive_by"),
        keeps_rows=True,
    ),
    Kind(
        "feed",
        {
            **_CLOCK,
            **_LINK,
            "travel_time_s": Column("seconds", "travel_time_sec travel_time_seconds duration_s travel_time"),
            "travel_time_min": Column("number", "travel_time_minutes"),
            **_SPEED,
            "vehicles": Column("number", "vehicle_count"),
            **_KNOWN_AT,
        },
        (
            "timestamp | date",
            "link_id | from_node to_node",
            "travel_time_s | travel_time_min | speed_kmh | speed_mph",
        ),
    ),
    Kind(
        "stops",
        {
            **_VEHICLE,
            "arrive_at": Column("time", "arrival arrival_time arrived_at"),
            "depart_at": Column("time", "departure departure_time departed_at"),
        },
        ("vehicle_id", "arrive_at", "depart_at"),
    ),
    Kind(
        "route_stops",
        {
            "route_id": Column("as_given", "route tour_id"),
            "id": Column("as_given", "stop_id"),
            "sequence": Column("number", "stop_sequence seq"),
            **_POSITION,
            **_GEOMETRY,
            "depart_at": Column("time", _DEPART),
            "service_s": Column("seconds", "service_time_s service_seconds"),
            "service_min": Column("number", "service_minutes service_time_min"),
            "not_before": Column("time"),
            "travel_s": Column("seconds"),
            "travel_min": Column("number"),
            **_START,
            "as_of": Column("time"),
        },
        ("route_id", "sequence", "lat lon | geometry", "depart_at"),
        keeps_rows=True,
    ),
    Kind(
        "places",
        {"id": Column("as_given", "place_id stop_id location_id name"), **_POSITION, **_GEOMETRY, **_START},
        ("id", "lat lon | geometry"),
        keeps_rows=True,
    ),
    Kind(
        "links",
        {
            **_LINK,
            "link_id": Column("key", "link id"),
            **_position("from", "start"),
            **_position("to", "end"),
            "length_m": Column("number"),
            "length_km": Column("number"),
            **_SPEED,
            **_GEOMETRY,
            **dict.fromkeys(OSM_TAGS, Column("text")),
        },
        ("link_id", "from_node", "to_node", "from_lat from_lon to_lat to_lon | geometry"),
    ),
)
KINDS = {kind.name: kind for kind in _KINDS}
