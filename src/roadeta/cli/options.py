"""The flags. Each fills the setting of the same name; one left out leaves the config's value, or the default."""

from typing import Annotated

from typer import Argument, Option

_SETTINGS, _RAY = "Settings", "Ray and GPUs"

Config = Annotated[str | None, Option(metavar="YAML", help="A file of settings.", rich_help_panel=_SETTINGS)]
Set = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Any setting, such as gnn.layer=gcn. Repeatable.", rich_help_panel=_SETTINGS),
]

_MAP = "An OSM extract, an osmnx GraphML file, or a table of links."
Map = Annotated[str | None, Option("--map", metavar="MAP", help=_MAP)]
MapArgument = Annotated[str | None, Argument(metavar="MAP", help=_MAP)]
Place = Annotated[str | None, Option(metavar="NAME", help="Download the roads of this place.")]
Bbox = Annotated[str | None, Option(metavar="W,S,E,N", help="Download the roads in this box.")]

Points = Annotated[list[str] | None, Option(metavar="F", help="GPS logs. Repeatable.")]
PointsArgument = Annotated[list[str] | None, Argument(metavar="POINTS", help="GPS logs.")]
Trips = Annotated[list[str] | None, Option(metavar="F", help="Trip logs. Repeatable.")]
Feed = Annotated[list[str] | None, Option(metavar="F", help="Travel times or speeds by link. Repeatable.")]
Stops = Annotated[str | None, Option(metavar="F", help="When vehicles were stopped for work.")]
Live = Annotated[list[str] | None, Option(metavar="F", help="Recent points, trips or feed rows. Repeatable.")]
Queries = Annotated[list[str] | None, Argument(metavar="QUERIES", help="Queries, or the stops of routes.")]
Places = Annotated[str | None, Argument(metavar="PLACES", help="A table of id, lat and lon.")]
To = Annotated[str | None, Option(metavar="PLACES", help="The destinations, if they are not the origins.")]

AttributeColumns = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column whose effect to learn, such as vehicle_type. Repeatable.")
]
AttributeValues = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="The value of one of the model's attributes. Repeatable.")
]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="The name to register the model under.")]
Promote = Annotated[bool | None, Option("--promote", help="Make the new version the champion.")]
Since = Annotated[str | None, Option(metavar="TIME", help="Use no data from before this time.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Use no data from this time on.")]
Timezone = Annotated[str | None, Option(metavar="ZONE", help="The zone of times with no offset, if not the map's.")]
Compare = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column of the trips with your own ETAs, as seconds or arrival times. Repeatable."),
]
Trials = Annotated[int | None, Option(metavar="N", help="How many settings to try.")]

Model = Annotated[
    str | None, Option("--model", metavar="MODEL", help="A registered name, a models:/ URI, or an exported folder.")
]
At = Annotated[str | None, Option(metavar="TIME", help='Such as "2024-05-31 14:00", or now.')]
Times = Annotated[list[str] | None, Option(metavar="TIME", help='Such as "2024-05-31 14:00", or now. Repeatable.')]
Closures = Annotated[str | None, Option(metavar="F", help="Roads that are shut or slowed: lines, areas or ids.")]
Geometry = Annotated[bool | None, Option("--geometry", help="Add the path that was timed.")]
Explain = Annotated[str | None, Option(metavar="F", help="Write the parts of each ETA, street by street.")]
AsOf = Annotated[str | None, Option(metavar="TIME", help="Use only live data known by this time.")]
Lead = Annotated[float | None, Option(metavar="MINUTES", help="Predict this long before each departure.")]
Quantile = Annotated[
    list[float] | None, Option(metavar="Q", help="Add a quantile, such as 0.95. An arrive_by meets the highest given.")
]
Horizon = Annotated[list[float] | None, Option(metavar="MINUTES", help="How far ahead to look. Repeatable.")]
Level = Annotated[str | None, Option(metavar="segment|supersegment", help="What each row covers.")]
Format = Annotated[str | None, Option(metavar="osrm", help="Write a speed file for OSRM.")]

Host = Annotated[str | None, Option(metavar="ADDRESS", help="Where to listen. The default is 127.0.0.1.")]
Port = Annotated[int | None, Option(metavar="N", help="The port to listen on. The default is 5000.")]
Record = Annotated[str | None, Option(metavar="DIR", help="Keep posted rows, closures and the ETAs that were given.")]
Clock = Annotated[str | None, Option(metavar="TIME", help="Start the server's now at this time, for a replay.")]

Out = Annotated[str | None, Option(metavar="F", help="Where to write. The ending picks the format.")]
OutFolder = Annotated[str | None, Option(metavar="DIR", help="Where to write the files and the report.")]
OutConfig = Annotated[str | None, Option(metavar="YAML", help="Where to write the best settings.")]
TurnsOut = Annotated[str | None, Option(metavar="F", help="With --format osrm, write a turn file too.")]
Report = Annotated[str | None, Option(metavar="HTML", help="Where to write the report.")]

Ray = Annotated[str | None, Option(metavar="local|ADDRESS", help="Run on Ray.", rich_help_panel=_RAY)]
Workers = Annotated[int | None, Option(metavar="N", help="How many Ray workers to use.", rich_help_panel=_RAY)]
Gpu = Annotated[bool | None, Option("--gpu", help="Train on GPUs.", rich_help_panel=_RAY)]
