"""The half of `osrm_peer` that runs in OSRM's own Python: `osrm_worker.py JOB ASKED ANSWERED [BASE ALGORITHM]`.

OSRM is asked for as little as it can give (no geometry, hints or waypoints), and reading its answers is not timed.
"""

import resource
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import osrm


def timed(service, parameters):
    """Each call's response, or None where OSRM finds nothing, and the CPU time of them all."""
    responses, started = [], time.process_time()
    for asked in parameters:
        asked.generate_hints, asked.skip_waypoints = False, True
        try:
            responses.append(service(asked))
        except RuntimeError:
            responses.append(None)
    return responses, time.process_time() - started


def node_lists(routes_of_each):
    lists = [
        [int(node) for route in routes for leg in route["legs"] for node in leg["annotation"]["nodes"]]
        for routes in routes_of_each
    ]
    return {
        "node_ptr": np.cumsum([0, *map(len, lists)]),
        "node": np.array([node for nodes in lists for node in nodes], np.int64),
    }


def route(engine, ends, nodes):
    options = {"overview": "false", "annotations": ["nodes"] if nodes else []}
    asked = [osrm.RouteParameters(coordinates=[(a, b), (c, d)], **options) for a, b, c, d in ends.tolist()]
    responses, cpu_s = timed(engine.Route, asked)
    answer = {
        name: [response["routes"][0][key] if response else np.nan for response in responses]
        for name, key in [("duration_s", "duration"), ("distance_m", "distance")]
    }
    if nodes:
        answer |= node_lists(response["routes"] if response else [] for response in responses)
    return answer | {"cpu_s": cpu_s}


def table(engine, places):
    asked = osrm.TableParameters(coordinates=list(map(tuple, places.tolist())), annotations=["duration", "distance"])
    (response,), cpu_s = timed(engine.Table, [asked])
    return {
        "duration_s": np.array([list(row) for row in response["durations"]], float),
        "distance_m": np.array([list(row) for row in response["distances"]], float),
        "cpu_s": cpu_s,
    }


def match(engine, ptr, points, at, radius_m):
    asked = [
        osrm.MatchParameters(
            coordinates=list(map(tuple, points[start:stop].tolist())),
            timestamps=at[start:stop].astype(np.int64).tolist(),
            radiuses=[float(radius_m)] * (stop - start),
            overview="false",
            annotations=["nodes"],
        )
        for start, stop in pairwise(ptr.tolist())
    ]
    responses, cpu_s = timed(engine.Match, asked)
    return node_lists(response["matchings"] if response else [] for response in responses) | {"cpu_s": cpu_s}


def main(job, asked, answered, base=None, algorithm=None):
    if job == "profile":
        answer = {"path": str(Path(osrm.__file__).parent / "share" / "profiles" / "car.lua")}
    else:
        engine = osrm.OSRM(storage_config=base, algorithm=algorithm, use_shared_memory=False)
        answer = {"route": route, "table": table, "match": match}[job](engine, **np.load(asked))
    np.savez(answered, **answer, peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
