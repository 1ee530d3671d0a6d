"""Roads and arrays as `page/road_map.js` reads them: small enough to live inside a page."""

import base64
import gzip
from typing import Any

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, ranges
from roadeta.roads.network import ROAD_CLASSES, Network

WIDTH_CLASSES = ("primary", "tertiary", "unclassified")  # where each narrower line starts


def pack_roads(network: Network, segments: Array) -> dict[str, Any]:
    """The shapes and names of these segments, which the page numbers in this order. It holds only what the map says."""
    ptr, points = ranges(network.shape_ptr[segments], network.shape_ptr[segments + 1])
    names = network.name.fill_null(network.link_id).fill_null("").gather(segments)
    distinct = names.unique(maintain_order=True)
    narrowness = np.digitize(network.road_class[segments], [ROAD_CLASSES.index(name) for name in WIDTH_CLASSES])
    arrays = {
        "pointCounts": np.diff(ptr).astype("<i4"),
        "eastSteps": _decimetre_steps(network.shape_x[points]),
        "northSteps": _decimetre_steps(network.shape_y[points]),
        "nameIndex": names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype("<i4"),
        "narrowness": (narrowness - narrowness.min()).astype(np.uint8),  # a links table may have no classes
        "twoWay": (network.reverse[segments] >= 0).astype(np.uint8),
    }
    return {"names": distinct.to_list(), "arrays": {name: pack(values) for name, values in arrays.items()}}


def pack(values: Array) -> dict[str, str]:
    """An array of uint8, or of little-endian int32."""
    return {"type": values.dtype.name, "gzip": base64.b64encode(gzip.compress(values.tobytes(), 6, mtime=0)).decode()}


def _decimetre_steps(metres: Array) -> Array:
    """Steps between points compress far better than positions do."""
    return np.diff(np.round(10 * metres), prepend=0).astype("<i4")
