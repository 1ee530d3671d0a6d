# A road authority's sensors: no vehicles, only the time to drive each link, every few minutes.
# Paths are relative to this file. docs/settings.md lists every setting.
name: sensors
map: links.csv  # link_id, from_node, to_node, from_lat, from_lon, to_lat, to_lon
feed: feed/     # timestamp, link_id, and travel_time_s, speed_kmh or speed_mph

nightly:
  window_days: 42  # a dense feed needs few weeks, and follows the seasons sooner
