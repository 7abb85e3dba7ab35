"""Filling the gaps of a raw signal by straight lines, alike for any stretch of rows that is read."""

from collections.abc import Iterable

import numpy as np


class Gaps:
    """Made from all of one video's rows, in consecutive blocks. It keeps only the values that border on a gap."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self.rows = 0  # those with a missing value
        self.any_value = False
        borders = []
        start, last_row = 0, None
        for block in blocks:
            present = np.isfinite(block)
            self.rows += int((~present).any(axis=1).sum())
            self.any_value |= bool(present.any())
            # The row before the block goes with it, since a gap may begin or end between the two.
            joined = block if last_row is None else np.concatenate([last_row, block])
            present = np.isfinite(joined)
            beside_gap = np.zeros_like(present)
            beside_gap[1:] |= ~present[:-1]
            beside_gap[:-1] |= ~present[1:]
            rows, channels = np.nonzero(present & beside_gap)
            borders.append((rows + start - (len(joined) - len(block)), channels, joined[rows, channels]))
            start, last_row = start + len(block), block[-1:]
        rows, channels, values = map(np.concatenate, zip(*borders, strict=True))
        self._borders = {
            channel: (rows[channels == channel].astype(np.float64), values[channels == channel].astype(np.float64))
            for channel in np.unique(channels).tolist()
        }

    def fill(self, block: np.ndarray, rows: np.ndarray) -> None:
        """Fill `block`, which holds these `rows`. A gap at either end of the video repeats the nearest value.

        A channel that the video lacks altogether becomes NaN.
        """
        missing = ~np.isfinite(block)
        for channel in np.flatnonzero(missing.any(axis=0)).tolist():
            gap = missing[:, channel]
            borders = self._borders.get(channel)
            block[gap, channel] = np.nan if borders is None else np.interp(rows[gap], *borders)
