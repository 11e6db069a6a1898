"""Miss rates of many images at any scale, without holding their scores in memory."""

import math
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

IN_MEMORY = 2**26  # bytes


def scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array to fill: in memory if it is small, and otherwise in a nameless temporary file."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


class SortedScores:
    """The scores in `mask`, sorted within each image. Images with none are left out."""

    def __init__(self, scores: np.ndarray, mask: np.ndarray | None) -> None:
        if mask is None:
            sizes = np.full(len(scores), math.prod(scores.shape[1:]))
        else:
            sizes = np.array([np.count_nonzero(row) for row in mask], int)
        images = np.flatnonzero(sizes)
        self.sizes = sizes[images]
        self.ends = np.cumsum(self.sizes)
        self.values = scratch((int(sizes.sum()),), np.result_type(scores.dtype, np.float32))
        for image, size, end in zip(images, self.sizes, self.ends, strict=True):
            row = np.ravel(scores[image] if mask is None else scores[image][mask[image]])
            self.values[end - size : end] = np.sort(np.where(np.isnan(row), np.inf, row))

    def __len__(self) -> int:
        return len(self.sizes)

    def losses(self, scale: float, count: int | None = None) -> np.ndarray:
        """For each of the first `count` images, the fraction of its scores over `scale`."""
        sizes, ends = self.sizes[:count], self.ends[:count]
        low, high = ends - sizes, ends
        while (open_ := low < high).any():
            middle = (low + high) // 2
            covered = self.values[np.minimum(middle, ends - 1)] <= np.float64(scale)
            low, high = np.where(open_ & covered, middle + 1, low), np.where(covered, high, middle)
        return (ends - low) / sizes

    def least(self, accepts: Callable[[np.ndarray], Any], count: int | None = None) -> float:
        """The least score whose losses are accepted, or infinity.

        Floats have the order of their bit patterns, so bisecting those ends exactly on a score.
        """

        def number(bits: int) -> float:
            return math.copysign(np.int64(abs(bits)).view(np.float64), bits)

        high = int(np.float64(np.inf).view(np.int64))
        low = -high - 1
        while high - low > 1:
            middle = (low + high) // 2
            passes = accepts(self.losses(number(middle), count))
            low, high = (low, middle) if passes else (middle, high)
        return number(high)
