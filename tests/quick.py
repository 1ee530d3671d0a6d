"""Settings with which a training takes seconds."""

QUICK = {"training": {"effort": 0.15}, "gnn": {"traffic_nodes": 24}}
QUICK_FLAGS = " ".join(f"--set {part}.{key}={value}" for part in QUICK for key, value in QUICK[part].items())
