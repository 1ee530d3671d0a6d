# A taxi fleet: GPS fixes and a log of fares, each landing as one file a day.
# Paths are relative to this file. docs/settings.md lists every setting.
name: taxi
map: city.osm.pbf
points: gps/   # vehicle_id, timestamp, lat, lon, occupied
trips: fares/  # origin_lat, origin_lon, dest_lat, dest_lon, depart_at, duration_s, occupied

# An empty taxi cruises for fares, so the model learns the two states apart. Queries then need this column too.
attribute: occupied

roads:
  vehicle: taxi  # may use the lanes and turns that the map opens to taxis

# Days never to learn from, such as a marathon.
exclude: [2024-09-29]

nightly:
  window_days: 91
  # Days that failed the data checks but are real, such as a snow day.
  accept: [2024-01-17]
