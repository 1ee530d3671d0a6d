"""Settings with which a training takes seconds."""

QUICK = {"training": {"effort": 0.15}, "gnn": {"traffic_nodes": 24}}
