"""An observation whose samples are split between devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.pytree import pytree, replace, static
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements

SAMPLES = "jaxuq_samples"


@pytree
class SplitData:
    """Each device applies the operator to its own samples, and only images are summed.

    `parts` is a `Measurements` whose operator, data and precision have the devices as a first axis.
    """

    parts: Measurements
    mesh: jax.sharding.Mesh = static()
    shape: tuple[int, ...] = static()
    is_compressible = True

    @property
    def dtype(self) -> Any:
        return self.parts.dtype

    @property
    def noise(self) -> Array:
        return self.parts.noise

    @property
    def dof(self) -> Array:
        return self.parts.dof

    @property
    def nonnegative(self) -> bool:
        return self.parts.nonnegative

    @property
    def prior(self) -> Any:
        return self.parts.prior

    @jax.jit
    def chi2(self, x: Array) -> Array:
        return self._sum(Measurements.chi2, x)

    @jax.jit
    def normal(self, x: Array) -> Array:
        return self._sum(Measurements.normal, x)

    @jax.jit
    def residual(self, x: Array) -> Array:
        return self._sum(Measurements.residual, x)

    @jax.jit
    def spectrum(self) -> Array:
        return self._sum(Measurements.spectrum)

    @jax.jit
    def simulate(self, key: Array, x: Array) -> "SplitData":
        draw = lambda part, key, x: part.simulate(_own(key), x).data[None]
        return replace(
            self, parts=replace(self.parts, data=self._each(draw, jax.P(SAMPLES), key, x))
        )

    def rescale(self, s: ArrayLike) -> SplitData:
        return replace(self, parts=self.parts.rescale(s))

    @functools.partial(jax.jit, static_argnames="draws")
    def compress(self, key: Array | None = None, *, draws: int = 64) -> Compressed:
        """As `Measurements.compress`. Every device holds the result."""
        is_exact = []

        def local(part: Measurements, key: Array | None) -> Compressed:
            own = part.compress(None if key is None else _own(key), draws=draws)
            is_exact.append(not own.has_approximation)
            shared = jax.tree.map(lambda a: lax.pmean(a, SAMPLES).astype(a.dtype), own.approximate)
            return shared.with_sums(lax.psum(own.approximate.sums, SAMPLES))

        total = replace(self._each(local, jax.P(), key), dof=self.dof)
        return (
            total if all(is_exact) else replace(total, convolution=_Exact(total.convolution, self))
        )

    @jax.jit
    def anchor(self, compressed: Compressed, image: Array) -> Compressed:
        """A major cycle, as `Measurements.anchor`."""
        misfit = self._sum(Measurements.misfit_at, image)
        return compressed.anchored(image, *misfit, noise=self.noise)

    def _sum(self, function: Callable[..., Any], *shared: Any) -> Any:
        return self._each(lambda *given: lax.psum(function(*given), SAMPLES), jax.P(), *shared)

    def _each(self, function: Callable[..., Any], result: Any, *shared: Any) -> Any:
        names = "operator", "data", "precision"

        def local(own: Any, rest: Measurements, *shared: Any) -> Any:
            return function(replace(rest, **jax.tree.map(lambda a: a[0], own)), *shared)

        own = {name: getattr(self.parts, name) for name in names}
        specs = jax.P(SAMPLES), *[jax.P()] * (1 + len(shared))
        split = jax.shard_map(local, mesh=self.mesh, in_specs=specs, out_specs=result)
        return split(own, replace(self.parts, **dict.fromkeys(names)), *shared)


@pytree
class _Exact:
    approximation: Any
    obs: SplitData

    @property
    def shape(self) -> tuple[int, ...]:
        return self.obs.shape

    def __call__(self, x: Array) -> Array:
        return self.obs.normal(x)


def _own(key: Array) -> Array:
    return jax.random.fold_in(key, lax.axis_index(SAMPLES))
