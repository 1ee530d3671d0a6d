"""The cheapest ways out of a segment, found on demand and remembered in a cache of fixed size.

A segment's *row* holds the cost from its end to the start of every segment within some radius. A row is built when a
vehicle first needs it, and rebuilt wider when one needs more, so the work follows where the fleet drives and not the
size of the map. Near segments have near numbers, so a row stores them in blocks of one cache line, behind a small hash
table. All threads share the cache: a row never changes once it is published.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import intrinsic

from roadeta.core.arrays import Array, pointers
from roadeta.roads.network import Network

TICKS_PER_S = 16
MAX_TICKS = 2**19 - 2
LEAST_GROWTH_S = 16
BUCKET_BITS = 4
MAX_QUEUE = 2**24
BLOCK = 16
RANK_BITS = 12  # an entry is `(ticks + 1) << RANK_BITS | rank of the segment before`, or 0 beyond the radius

# Drivers mind distance as well as time, and a map's speed limits overstate how much faster its big roads are.
TIME_SHARE = 0.6
USUAL_SPEED_MS = 11.0
RIGHT_ANGLE_S = 4.0
U_TURN_S = 10.0
ILLEGAL_TURN_S = 20.0  # finite, because maps are wrong and some vehicles are exempt
END_ONLY_FACTOR = 1.5

# Kernels that allocate nothing skip Numba's reference counting, which costs more than their work.
kernel = njit(cache=True, nogil=True, _nrt=False, error_model="numpy")  # type: ignore[call-overload]


class CacheFullError(Exception):
    """No room for another row."""


class TurnGraph(NamedTuple):
    """A network with the costs that drivers seem to minimise, in ticks."""

    length_m: Array
    ticks: Array  # int32 [segments], at least 1
    turn_ptr: Array
    turn_to: Array
    turn_ticks: Array  # int32 [turns]
    # The segments that lead into `s` are listed from `incoming[first_incoming[s]]` on; each knows its `rank` there.
    incoming: Array
    first_incoming: Array
    rank: Array


class Cache(NamedTuple):
    """A row's *handle* is `radius << 40 | log2(hash slots) << 32 | its first block`, or 0 if there is none yet."""

    handle: Array  # int64 [segments]
    words: Array  # int32: each row is (block number + 1, place) pairs, then its blocks
    used: Array  # int64 [1]: blocks taken


class Scratch(NamedTuple):
    """One thread's working space. `entry` and `place` are zero between searches."""

    entry: Array  # [segments]
    place: Array  # [blocks]
    reached: Array  # [segments + 1]
    bucket: Array  # the last item queued in each range of costs, or 0
    queue: Array  # [items, 3]: a segment, its cost, and the item queued before it in its bucket


def build_graph(network: Network) -> TurnGraph:
    seconds = TIME_SHARE * network.free_flow_s + (1 - TIME_SHARE) * network.length_m / USUAL_SPEED_MS
    seconds = np.where(network.end_only, END_ONLY_FACTOR * seconds, seconds)
    turn_s = np.where(network.turn_is_u, U_TURN_S, RIGHT_ANGLE_S * (network.turn_angle / 90) ** 2)
    turn_s += ILLEGAL_TURN_S * ~(network.turn_legal | network.turn_is_u)
    incoming = np.argsort(network.head, kind="stable").astype(np.int32)
    ptr = pointers(np.bincount(network.head, minlength=network.junction_count)).astype(np.int32)
    rank = np.empty_like(incoming)
    rank[incoming] = np.arange(len(incoming)) - ptr[network.head[incoming]]
    return TurnGraph(
        network.length_m,
        np.clip(np.rint(seconds * TICKS_PER_S), 1, MAX_TICKS).astype(np.int32),
        network.turn_ptr,
        network.turn_to.astype(np.uint32),
        np.rint(turn_s * TICKS_PER_S).astype(np.int32),
        incoming,
        ptr[network.tail],
        rank,
    )


def empty_cache(graph: TurnGraph, size_bytes: int) -> Cache:
    """The memory is reserved now, and committed only as rows fill it."""
    words = np.empty(size_bytes // 4 + BLOCK, np.int32)
    aligned = words[-words.ctypes.data % (4 * BLOCK) // 4 :]
    return Cache(np.zeros(len(graph.ticks), np.int64), aligned, np.zeros(1, np.int64))


def empty_scratch(graph: TurnGraph) -> Scratch:
    segments = len(graph.ticks)
    return Scratch(
        np.zeros(segments, np.uint32),
        np.zeros(segments // BLOCK + 1, np.int32),
        np.empty(segments + 1, np.uint32),
        np.empty((MAX_TICKS >> BUCKET_BITS) + 1, np.uint32),
        np.empty((min((len(graph.turn_to) + 1) << (BUCKET_BITS + 1), MAX_QUEUE), 3), np.uint32),
    )


def _atomic(operation: str) -> Any:
    """A kernel function `(int64 array, index, value)` that updates one element atomically and returns the old value."""

    @intrinsic
    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            return builder.atomic_rmw(operation, builder.gep(data, [arguments[1]]), arguments[2], "acq_rel")

        return array.dtype(array, array.dtype, array.dtype), generate

    return update


_atomic_add, _atomic_max = _atomic("add"), _atomic("max")


@kernel
def radius_of(handle: int) -> int:
    """In ticks; -1 if there is no row."""
    return (handle >> 40) - (handle == 0)


@kernel
def ticks_of(entry: int) -> int:
    return (entry >> RANK_BITS) - 1


@kernel
def _slot_of(words: Array, handle: int, block: int) -> int:
    """Where a row's hash table has this block, or else the free slot where it belongs."""
    first, mask = (handle & 0xFFFFFFFF) * BLOCK, (1 << (handle >> 32 & 0xFF)) - 1
    slot = (block * 0x9E3779B1 >> 16) & mask
    while words[first + 2 * slot] != block + 1 and words[first + 2 * slot] != 0:
        slot = (slot + 1) & mask
    return first + 2 * slot


@kernel
def entry_of(words: Array, handle: int, segment: int) -> int:
    slot = _slot_of(words, handle, segment // BLOCK)
    return words[words[slot + 1] * BLOCK + segment % BLOCK] if words[slot] else 0


@kernel
def segment_before(graph: TurnGraph, words: Array, handle: int, segment: int) -> int:
    """The last step of a row's cheapest way to a segment."""
    return graph.incoming[graph.first_incoming[segment] + (entry_of(words, handle, segment) & (2**RANK_BITS - 1))]


@kernel
def widen(graph: TurnGraph, cache: Cache, scratch: Scratch, source: int, lacking: float) -> None:
    """Publish a wider row for a segment: by `lacking` ticks if that is known, and enough that this happens seldom."""
    radius = radius_of(cache.handle[source])
    radius += max(int(lacking) + 1 if lacking < np.inf else 0, radius // 2, LEAST_GROWTH_S * TICKS_PER_S)
    radius = min(radius, MAX_TICKS)
    count = _search(graph, scratch, source, radius)
    blocks = 0
    for segment in scratch.reached[:count]:
        if scratch.place[segment // BLOCK] == 0:
            blocks += 1
            scratch.place[segment // BLOCK] = blocks
    slot_bits = 3
    while 2 << slot_bits < 3 * blocks:
        slot_bits += 1
    table_blocks = (2 << slot_bits) // BLOCK
    first = _atomic_add(cache.used, 0, table_blocks + blocks)
    if (first + table_blocks + blocks) * BLOCK > len(cache.words):
        raise CacheFullError
    words, handle = cache.words, radius << 40 | slot_bits << 32 | first
    for word in range(first * BLOCK, (first + table_blocks + blocks) * BLOCK):
        words[word] = 0
    for segment in scratch.reached[:count]:
        block = segment // BLOCK
        if scratch.place[block]:
            place, slot = first + table_blocks + scratch.place[block] - 1, _slot_of(words, handle, block)
            words[slot], words[slot + 1], scratch.place[block] = block + 1, place, 0
            for member in range(block * BLOCK, min((block + 1) * BLOCK, len(scratch.entry))):
                words[place * BLOCK + member % BLOCK], scratch.entry[member] = scratch.entry[member], 0
    _atomic_max(cache.handle, source, handle)


@kernel
def _search(graph: TurnGraph, scratch: Scratch, source: int, radius: int) -> int:
    """Dijkstra over coarse buckets of cost, which now and then visits a segment twice. Counts the segments reached.

    Ties go to the lowest rank, so a wider row agrees with a narrower one. The inner loop selects rather than branches.
    """
    entry, bucket, queue = scratch.entry, scratch.bucket, scratch.queue
    last_bucket = radius >> BUCKET_BITS
    for number in range(last_bucket + 1):
        bucket[number] = 0
    segment, leave, now, queued, count = source, 0, 0, 1, 0
    while True:
        if queued + graph.turn_ptr[segment + 1] - graph.turn_ptr[segment] > len(queue):
            raise MemoryError("A search for the path between two fixes spread over too many roads. Lower max_gap_s.")
        rank = graph.rank[segment]
        for turn in range(graph.turn_ptr[segment], graph.turn_ptr[segment + 1]):
            onto, ticks = graph.turn_to[turn], leave + graph.turn_ticks[turn]
            if ticks > radius:
                continue
            known, offer, slot = entry[onto], (ticks + 1) << RANK_BITS | rank, np.uint32(ticks >> BUCKET_BITS)
            is_cheaper = (known == 0) | (ticks < ticks_of(known))
            scratch.reached[count], entry[onto] = onto, offer if is_cheaper else min(offer, known)
            queue[queued, 0], queue[queued, 1], queue[queued, 2] = onto, ticks, bucket[slot]
            bucket[slot] = queued if is_cheaper else bucket[slot]
            count, queued = count + (known == 0), queued + is_cheaper
        while True:
            while bucket[now] == 0:
                now += 1
                if now > last_bucket:
                    return count
            item = bucket[now]
            segment, bucket[now] = queue[item, 0], queue[item, 2]
            if ticks_of(entry[segment]) == queue[item, 1]:
                break
        leave = queue[item, 1] + graph.ticks[segment]
