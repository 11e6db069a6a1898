"""Visibilities that are too many to hold."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxuq.core.checks import require_count
from jaxuq.observations.streamed import Streamed
from jaxuq.radio.header import Header
from jaxuq.radio.visibilities import FEW, Baselines, Visibilities

CHUNK = 2**22  # samples, or half the pixels if that is more, since each chunk costs an FFT


class Stream(Baselines):
    """What `parts()` yields: `Visibilities`, the same ones at each call, with one phase centre.

    It reads them once now, and once more for each pass. Memory does not depend on their number.
    """

    def __init__(
        self, parts: Callable[[], Iterable[Visibilities]], chunk: int | None = None
    ) -> None:
        if not callable(parts):
            raise TypeError("give a function that yields the parts, since they are read many times")
        require_count("chunk", CHUNK if chunk is None else chunk)
        self.parts, self.chunk, self.count, self.total_weight = parts, chunk, 0, 0.0
        self.reach, rng, share = np.zeros(3), np.random.default_rng(0), 1.0
        leading: list[Visibilities] = []
        scattered: list[Visibilities] = []
        for part in parts():
            if self.count < FEW:
                leading.append(part.take(np.arange(min(part.count, FEW - self.count))))
            self.count += part.count
            self.total_weight += part.total_weight
            self.reach = np.maximum(self.reach, part.reach)
            scattered.append(part.take(rng.random(part.count) < share))
            while share * self.count > FEW:
                share /= 2
                scattered = [(some := joined(scattered)).take(rng.random(some.count) < 0.5)]
        if not self.count:
            raise ValueError("the stream holds no visibilities")
        self.leading, self.scattered = joined(leading), joined(scattered)
        self.phase_center, self.header = self.leading.phase_center, self.leading.header

    def with_header(self, header: Header) -> Stream:
        return self._keeping_baselines(lambda part: part.with_header(header), header=header)

    def scaled(self, data: float, weight: float) -> Stream:
        total = self.total_weight * weight
        return self._keeping_baselines(lambda part: part.scaled(data, weight), total_weight=total)

    def map(self, function: Callable[[Visibilities], Visibilities]) -> Stream:
        return Stream(lambda: map(function, self.parts()), self.chunk)

    def observe(self, shape: tuple[int, ...], cell: Any, **options: Any) -> Streamed:
        """As `Visibilities.observe`. Give the result to `reconstruct`, or `compress` it."""
        shape, cell = self.checked_grid(shape, cell)
        options.setdefault("w_term", self.needs_w_term(shape, cell))
        parts = lambda: (chunk.observe(shape, cell, **options) for chunk in self.chunks(shape))
        few = self.scattered.take(np.arange(min(1000, self.scattered.count)))
        noise = (
            float(few.observe(shape, cell, **options).noise)
            * (few.total_weight / self.total_weight) ** 0.5
        )
        return Streamed(parts, shape, noise, 2 * self.count, nonnegative=True)

    def chunks(self, shape: tuple[int, ...]) -> Iterator[Visibilities]:
        """All of one size. The last is filled up with copies that have no weight."""
        size = self.chunk or max(CHUNK, shape[0] * shape[1] // 2)
        size = -(-self.count // -(-self.count // size))
        held, room, count = [], size, 0
        for part in self.parts():
            count += part.count
            first = 0
            while first < part.count:
                held.append(part.take(slice(first, first + room)))
                first, room = first + held[-1].count, room - held[-1].count
                if not room:
                    chunk, held, room = joined(held), [], size
                    yield chunk
        if count != self.count:
            raise ValueError(f"the stream gave {self.count} samples at first, and now {count}")
        if held:
            yield joined([*held, held[0].take(np.zeros(room, int)).scaled(0, 0)])

    def _keeping_baselines(self, function: Any, **changes: Any) -> Stream:
        """`map`, with no need to read it all again."""
        other = copy.copy(self)
        vars(other).update(changes, parts=lambda: map(function, self.parts()))
        other.leading, other.scattered = function(self.leading), function(self.scattered)
        return other


def joined(parts: Sequence[Visibilities]) -> Visibilities:
    if any(part.phase_center != parts[0].phase_center for part in parts):
        raise ValueError("the parts have different phase centres")
    return jax.tree.map(
        lambda *arrays: np.concatenate(arrays), *(p.with_header(parts[0].header) for p in parts)
    )
