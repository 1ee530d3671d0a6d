"""Writes paths in the forms that routers give them."""

import numpy as np


def encode(lat, lon, digits):
    """An encoded polyline."""
    whole = np.rint(np.column_stack([lat, lon]) * 10**digits).astype(int)
    text = []
    for change in np.diff(whole, axis=0, prepend=0).ravel().tolist():
        bits = ~(change << 1) if change < 0 else change << 1
        while bits >= 32:
            text.append(chr((32 | bits & 31) + 63))
            bits >>= 5
        text.append(chr(bits + 63))
    return "".join(text)


def shape_points(network, segments):
    """The shape points along whole, consecutive segments."""
    later = [np.arange(network.shape_ptr[s] + 1, network.shape_ptr[s + 1]) for s in segments]
    return np.concatenate([network.shape_ptr[segments[:1]], *later])
