"""Total variation (Rudin, Osher and Fatemi 1992)."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, root, squared, total, window
from jaxuq.core.checks import require_positive
from jaxuq.core.protocols import Line, Lines, Observation, Shape
from jaxuq.core.pytree import pytree, replace
from jaxuq.priors.lines import with_slope
from jaxuq.priors.stencils import difference_power

THRESHOLD = 0.6  # the automatic strength, in SDs of the noise that reaches the differences
LEAST_SENSITIVITY = 0.1


@pytree
class TotalVariation:
    """g(x) = strength sum over pixels of the norm of the differences to the next on each axis.

    This is the isotropic form of Rudin, Osher and Fatemi (1992). Nothing is taken across the edges.
    By default `strength` follows the noise and the coverage.
    """

    strength: Any = None
    is_convex: ClassVar[bool] = True
    flat_directions: ClassVar[int] = 1  # an even image costs nothing

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)
        if np.ndim(self.strength):
            raise ValueError("strength must be a single number")

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    def terms(self, x: Array) -> Array:
        return _norm(self._strength * self.analyse(x))

    def analyse(self, x: Array) -> Array:
        steps = (_pad(jnp.diff(x, axis=axis), axis, (0, 1)) for axis in range(x.ndim))
        return jnp.stack([*steps])

    def synthesise(self, u: Array) -> Array:
        inner = (lax.slice_in_dim(part, 0, -1, axis=axis) for axis, part in enumerate(u))
        steps = (jnp.diff(_pad(part, axis, (1, 1)), axis=axis) for axis, part in enumerate(inner))
        return -total(steps)

    def power(self, shape: Shape) -> Array:
        return difference_power(shape)

    def dual_prox(self, u: Array, step: ArrayLike) -> Array:
        return u / jnp.sqrt(jnp.maximum(total(squared(u / self._strength)), 1))

    def lines(self, x: Array) -> Lines:
        both = jnp.stack([self._strength * self.analyse(x), self.analyse(_ramp(x.shape))], -1)

        def line(corner: Array, offset: Array, direction: Array) -> Line:
            part = window(jnp.moveaxis(both, 0, 2), corner - 1, jnp.pad(offset, 1).shape)[0]
            here, exists = jnp.moveaxis(part, (3, 2), (0, 1))
            move = lambda patch: exists * self._strength * self.analyse(jnp.pad(patch, 1))
            start, step = here + move(offset), move(direction)
            return with_slope(lambda t: jnp.sum(_norm(start + t * step) - _norm(here)))

        return line

    def adapt(self, obs: Observation) -> TotalVariation:
        if self.strength is not None:
            return self
        power = self.power(obs.shape)
        seen = divide(jnp.sum(power * obs.spectrum()), power.sum())
        return replace(self, strength=THRESHOLD * jnp.sqrt(LEAST_SENSITIVITY + seen) / obs.noise)

    def rescale(self, s: ArrayLike) -> TotalVariation:
        return self if self.strength is None else replace(self, strength=self.strength * s)

    @property
    def _strength(self) -> Array:
        if self.strength is None:
            raise ValueError("the prior has no strength yet: give one, or call adapt(obs)")
        return self.strength


def _norm(u: Array) -> Array:
    return root(total(squared(u)))


def _pad(x: Array, axis: int, widths: tuple[int, int]) -> Array:
    return jnp.pad(x, [widths if a == axis else (0, 0) for a in range(x.ndim)])


def _ramp(shape: Shape) -> Array:
    """An image whose every difference is 1."""
    return jnp.indices(shape, float).sum(axis=0)
