"""Sets of times, as (N, 2) arrays of starts and ends. A *union* is sorted, and its intervals do not touch."""

from typing import Any

import numpy as np

from .errors import TadkitError

MAX_PIECES = 20_000_000


def union(intervals: Any) -> np.ndarray:
    """The times that any of the intervals covers."""
    bounds = np.asarray(intervals, np.float64).reshape(-1, 2)
    bounds = bounds[bounds[:, 1] > bounds[:, 0]]
    if not len(bounds):
        return bounds
    starts, ends = bounds[np.argsort(bounds[:, 0])].T
    reach = np.maximum.accumulate(ends)
    gaps = np.flatnonzero(starts[1:] > reach[:-1])
    return np.column_stack([starts[np.append(0, gaps + 1)], reach[np.append(gaps, -1)]])


def cut(bounds: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of `bounds` that lie in the union `within`: the row that each is from (P,), and its bounds (P, 2)."""
    first = np.searchsorted(within[:, 1], bounds[:, 0], side="right")
    counts = np.maximum(np.searchsorted(within[:, 0], bounds[:, 1]) - first, 0)
    if counts.sum() > MAX_PIECES:
        raise TadkitError(f"The labelled spans cut the segments into over {MAX_PIECES} pieces. Use fewer spans.")
    rows = np.repeat(np.arange(len(bounds)), counts)
    piece_of_row = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    limits = within[first[rows] + piece_of_row]
    return rows, np.clip(bounds[rows], limits[:, :1], limits[:, 1:])


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two unions."""
    return cut(first, second)[1]


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The times of one union that are not in another."""
    gaps = np.concatenate([[-np.inf], second.ravel(), [np.inf]])
    return intersection(first, union(gaps))
