"""The convex ridge regulariser (Goujon et al. 2023)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import window
from jaxuq.core.checks import require_plane, require_positive
from jaxuq.core.protocols import Line, Lines, Observation, Shape, require_real
from jaxuq.core.pytree import assign, is_traced, pytree, replace
from jaxuq.priors.filter_bank import FilterBank, for_tiles, from_tiles, to_tiles, total_power
from jaxuq.priors.spline import Spline


@pytree
class RidgePrior:
    """g(x) = (strength / scale) sum over filters and pixels of psi(scale (filter * x)).

    This is the convex ridge regulariser of Goujon et al. (2023). `filters` (count, rows, columns)
    have odd sizes, and are cross-correlated with the image, which is zero outside. `spline` (count,
    knots) holds the derivative of each filter's psi at `knots`. It is linear between them, constant
    outside, and must not fall, so that g is convex.
    """

    filters: Array
    knots: Array
    spline: Array
    strength: Array
    scale: Array

    def __init__(
        self, filters: Any, knots: Any, spline: Any, strength: Any = 1.0, scale: Any = 1.0
    ) -> None:
        require_positive(strength=strength, scale=scale)
        arrays = [jnp.asarray(a, float) for a in (filters, knots, spline, strength, scale)]
        _check(*arrays)
        assign(self, **dict(zip(self.__dataclass_fields__, arrays, strict=False)))

    @property
    def is_convex(self) -> Any:
        """Whether g is convex. The constructor cannot check values that are traced, or trained."""
        with jax.ensure_compile_time_eval():
            return (self.strength >= 0) & (self.scale > 0) & ~_falls(self.spline).any()

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    @jax.jit
    def terms(self, x: Array) -> Array:
        bank, psi = self._parts()
        return self._total(psi(self._responses(bank, x)))

    @jax.jit
    def gradient(self, x: Array) -> Array:
        bank, psi = self._parts()
        pulls = bank.inside(psi.derivative(self._responses(bank, x)), x.shape)
        return self.strength * bank.adjoint(pulls, x.shape)

    def curvature(self, shape: Shape) -> Array:
        require_plane(shape, "a ridge prior")
        steepest = Spline.of(self.knots, self.spline).slopes.max(axis=0)
        return self.strength * self.scale * total_power(self.filters, steepest, shape)

    def lines(self, x: Array) -> Lines:
        (bank, psi), margin = self._parts(), self.filters.shape[1:]
        padding = [(n // 2, n // 2) for n in margin]
        responses = from_tiles(self._responses(bank, x), x.shape)

        def line(corner: Array, offset: Array, direction: Array) -> Line:
            size, first = jnp.pad(offset, padding).shape, corner - np.array(margin) // 2
            here, inside = (to_tiles(part) for part in window(responses, first, size))
            move = lambda patch: inside * bank(self.scale * jnp.pad(patch, padding))
            start, step = here + move(offset), move(direction)
            before = self._total(psi(here))
            return lambda t: (
                jnp.sum(self._total(psi(start + t * step)) - before),
                jnp.sum(self._total(psi.derivative(start + t * step) * step)),
            )

        return line

    def adapt(self, obs: Observation) -> RidgePrior:
        require_real(obs, "RidgePrior")
        return self

    def rescale(self, s: ArrayLike) -> RidgePrior:
        return replace(self, strength=self.strength * s, scale=self.scale * s)

    def _parts(self) -> tuple[FilterBank, Spline]:
        psi = Spline.of(self.knots, self.spline)
        psi = replace(psi, slopes=for_tiles(psi.slopes), at_zero=for_tiles(psi.at_zero))
        return lax.optimization_barrier((FilterBank.of(self.filters), psi))

    def _total(self, values: Array) -> Array:
        # As a product, since XLA runs a spline twenty times slower when a sum follows it.
        weights = jnp.full(values.shape[-1], self.strength / self.scale)
        return jnp.matmul(values, weights, precision="highest")

    def _responses(self, bank: FilterBank, x: Array) -> Array:
        require_plane(x.shape, "a ridge prior")
        return bank.inside(bank(self.scale * x), x.shape)


def _check(filters: Array, knots: Array, spline: Array, strength: Array, scale: Array) -> None:
    if filters.ndim != 3 or not filters.size or not all(n % 2 for n in filters.shape[1:]):
        raise ValueError(
            f"filters must be (count, rows, columns), of odd sizes, not {filters.shape}"
        )
    if knots.ndim != 1 or len(knots) < 2 or spline.shape != (len(filters), len(knots)):
        raise ValueError(
            f"spline must have a row for each of {len(filters)} filters and a column for each of "
            f"two or more knots; its shape is {spline.shape}, and that of knots {knots.shape}"
        )
    if strength.ndim or scale.ndim:
        raise ValueError("strength and scale must be single numbers")
    if is_traced(filters, knots, spline):
        return
    if not all(np.isfinite(np.asarray(a)).all() for a in (filters, knots, spline)):
        raise ValueError("the filters, knots or spline hold NaN or infinity")
    if not np.all(np.diff(knots) > 0):
        raise ValueError("knots must increase")
    if (falls := _falls(np.asarray(spline))).any():
        raise ValueError(f"the spline of filter {falls.argmax()} falls, so the prior is not convex")


def _falls(spline: Any) -> Any:
    """For each filter, whether by more than rounding."""
    return (spline[:, 1:] - spline[:, :-1] < -1e-6 * abs(spline).max()).any(axis=1)
