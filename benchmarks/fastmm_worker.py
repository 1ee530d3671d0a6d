"""The half of `fastmm_peer` that runs in fastmm's own Python: `fastmm_worker.py ASKED ANSWERED`."""

import sys
import tempfile
import time
from itertools import pairwise

import fastmm
import numpy as np


def build(tail, head, shape_ptr, shape, bound_m, cache):
    network = fastmm.Network()
    for edge, (start, stop) in enumerate(pairwise(shape_ptr.tolist())):
        line = list(map(tuple, shape[start:stop].tolist()))
        network.add_edge(edge, source=int(tail[edge]), target=int(head[edge]), geom=line)
    network.finalize()
    mode = fastmm.TransitionMode.SHORTEST
    return network, fastmm.FastMapMatch(network, mode, max_distance_between_candidates=bound_m, cache_dir=cache)


def edges_of(result):
    parts = [part for part in result.subtrajectories if part.error_code == fastmm.MatchErrorCode.SUCCESS]
    return [edge.edge_id for part in parts for move in part.segments for edge in move.edges]


def main(asked, answered):
    given = dict(np.load(asked))
    with tempfile.TemporaryDirectory() as cache:
        started = time.process_time()
        roads = (given[name] for name in ("tail", "head", "shape_ptr", "shape"))
        _network, matcher = build(*roads, float(given["bound_m"]), cache)
        prepare_s, match_s, found = time.process_time() - started, 0.0, []
        for option, (count, radius_m, error_m, reverse_m) in enumerate(given["options"].tolist()):
            for trace, (start, stop) in enumerate(pairwise(given["ptr"].tolist())):
                trajectory = fastmm.Trajectory.from_xyt_tuples(list(map(tuple, given["fixes"][start:stop].tolist())))
                started = time.process_time()
                result = matcher.match(trajectory, int(count), radius_m, error_m, reverse_m)
                match_s += time.process_time() - started
                found += [(option, trace, edge) for edge in set(edges_of(result))]
    np.savez(answered, found=np.array(found).reshape(-1, 3), prepare_s=prepare_s, match_s=match_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
