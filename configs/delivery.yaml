# Delivery vans: GPS fixes, and a log of the time spent at doors, which must not count as driving.
# Paths are relative to this file. docs/settings.md lists every setting.
name: vans
map: city.osm.pbf
points: telematics/*.csv
stops: deliveries/  # vehicle_id, arrive_at, depart_at

# The telematics export's names for our columns. Its times have no offset, and are local to the map.
columns:
  vehicle_id: Asset
  timestamp: Logged

attribute: vehicle_type

roads:
  vehicle: van
  height_m: 2.7  # planned routes avoid lower bridges and barriers

nightly:
  window_days: 182  # a small fleet needs longer to cover its roads
  min_volume: 0.4   # and its days differ more in size
