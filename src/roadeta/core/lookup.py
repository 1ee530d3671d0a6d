"""Binary search for exact values."""

import numpy as np

from roadeta.core.arrays import Array


def find_sorted(values: Array, wanted: Array) -> Array:
    """Where each of the wanted lies among these ascending values, or -1."""
    if not len(values):
        return np.full(len(wanted), -1)
    at = np.searchsorted(values, wanted).clip(max=len(values) - 1)
    return np.where(values[at] == wanted, at, -1)
