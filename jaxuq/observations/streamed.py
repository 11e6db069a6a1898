"""An observation whose data pass through memory a part at a time."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.pytree import is_traced, pytree, replace, static
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements

ON_THE_HOST = (
    "a stream is read on the host, so no compiled method takes it: use reconstruct, or compress "
    "it, and for a wide field give that to MajorCycles"
)


@dataclasses.dataclass(frozen=True)
class Streamed:
    """The `Measurements` that `parts()` yields, of one image. Each method reads them all once.

    It runs on the host, so methods take it compressed. `noise` is that of all parts together.
    """

    parts: Callable[[], Iterable[Measurements]]
    shape: tuple[int, ...]
    noise: float
    dof: int
    nonnegative: bool = False
    is_compressible = True

    @property
    def dtype(self) -> Any:
        return jnp.result_type(float)

    def chi2(self, x: Array) -> Array:
        return self._sum(lambda part: part.chi2(x))

    def normal(self, x: Array) -> Array:
        return self._sum(lambda part: part.normal(x))

    def residual(self, x: Array) -> Array:
        return self._sum(lambda part: part.residual(x))

    def rescale(self, s: float) -> Streamed:
        return self._map(lambda part: part.rescale(s), self.noise / s)

    def noisier(self, factor: float) -> Streamed:
        return self._map(lambda part: part.noisier(factor), self.noise * factor)

    def compress(self, key: Array | None = None, *, draws: int = 64) -> Compressed:
        """As `Measurements.compress`. For a wide field, only `MajorCycles` takes the result."""
        keys = (None if key is None else jax.random.fold_in(key, n) for n in itertools.count())
        total, is_exact = None, True
        for part in self._in_one_unit():
            own = part.compress(next(keys), draws=draws)
            is_exact, own = is_exact and not own.has_approximation, own.approximate
            total = own if total is None else total.with_sums(_added(total.sums, own.sums))
            jax.block_until_ready(total)
            del part, own
        assert total is not None
        total = replace(total, **self._totals)
        return total if is_exact else replace(total, convolution=_ByPasses(total.convolution, self))

    def anchor(self, compressed: Compressed, image: Array) -> Compressed:
        """A major cycle, as `Measurements.anchor`."""
        residual, chi2 = self._sum(lambda part: part.misfit_at(image))
        return compressed.anchored(image, residual, chi2, **self._totals)

    @property
    def _totals(self) -> dict[str, Array]:
        # A float, as the count can pass what 32 bits hold.
        return {"noise": jnp.asarray(self.noise, float), "dof": jnp.asarray(float(self.dof), float)}

    def _map(self, function: Callable[[Measurements], Measurements], noise: float) -> Streamed:
        return dataclasses.replace(self, parts=lambda: map(function, self.parts()), noise=noise)

    def _in_one_unit(self) -> Iterable[Measurements]:
        """With the noise of the whole, their images simply add up."""
        return map(lambda part: replace(part, noise=self._totals["noise"]), self.parts())

    def _sum(self, function: Callable[[Measurements], Any]) -> Any:
        total = None
        for part in self._in_one_unit():
            if is_traced(term := function(part)):
                raise ValueError(ON_THE_HOST)
            # Waiting keeps only one part in memory.
            total = jax.block_until_ready(term if total is None else _added(total, term))
            del part, term
        return total


@pytree
class _ByPasses:
    approximation: Any
    stream: Streamed = static()
    is_on_host = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stream.shape

    def __call__(self, x: Array) -> Array:
        return self.stream.normal(x)


def _added(first: Any, second: Any) -> Any:
    return jax.tree.map(jnp.add, first, second)
