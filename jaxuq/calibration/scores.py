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


def thinned(scores: np.ndarray, count: int) -> np.ndarray:
    """The top of each of `count` equal runs of the sorted scores.

    At any scale their miss rate is at least that of all the scores, and within 1 / count of it.
    """
    return np.sort(scores, axis=None)[-(-np.arange(1, count + 1) * scores.size // count) - 1]


class SortedScores:
    """The scores in `mask`, sorted within each image. Images with none are left out.

    Losses are those of subjects: the mean over their images. By default each image is its own.
    """

    def __init__(self, scores: np.ndarray, mask: np.ndarray | None, subjects: Any = None) -> None:
        if mask is None:
            sizes = np.full(len(scores), math.prod(scores.shape[1:]))
        else:
            sizes = np.array([np.count_nonzero(row) for row in mask], int)
        images = np.flatnonzero(sizes)
        # Each subject is known by its first image, so their order does not depend on their names.
        firsts = np.arange(len(scores))
        if subjects is not None:
            _, first, subject = np.unique(subjects, return_index=True, return_inverse=True)
            firsts = first[subject]
        images = images[np.argsort(firsts[images], kind="stable")]
        self.firsts, self.members = np.unique(firsts[images], return_counts=True)
        self.sizes = sizes[images]
        self.ends = np.cumsum(self.sizes)
        self.values = scratch((int(sizes.sum()),), np.result_type(scores.dtype, np.float32))
        for image, size, end in zip(images, self.sizes, self.ends, strict=True):
            row = np.ravel(scores[image] if mask is None else scores[image][mask[image]])
            self.values[end - size : end] = np.sort(np.where(np.isnan(row), np.inf, row))

    def __len__(self) -> int:
        return len(self.members)

    def losses(self, scale: float, count: int | None = None) -> np.ndarray:
        """For each of the first `count` subjects, the fraction of its scores over `scale`."""
        members = self.members[:count]
        sizes, ends = self.sizes[: members.sum()], self.ends[: members.sum()]
        low, high = ends - sizes, ends
        while (open_ := low < high).any():
            middle = (low + high) // 2
            covered = self.values[np.minimum(middle, ends - 1)] <= np.float64(scale)
            low, high = np.where(open_ & covered, middle + 1, low), np.where(covered, high, middle)
        return np.add.reduceat((ends - low) / sizes, members.cumsum() - members) / members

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
