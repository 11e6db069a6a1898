"""A smooth prior for objects made of even parts with sharp edges, as in MRI and CT."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, squared
from jaxuq.core.checks import require_plane, require_positive
from jaxuq.core.protocols import Observation, Shape, dirty_image
from jaxuq.core.pytree import pytree, replace
from jaxuq.priors.rough import deconvolved
from jaxuq.priors.stencils import GRADIENT, correlate, difference_power, gather

# The slope and the knee in units of the noise, at a brightness of 30, and their powers of it.
# They were fitted to phantoms and a photograph, through simulated MRI and CT.
SLOPE, SLOPE_POWER = 0.3, -0.5
KNEE, KNEE_POWER = 0.3, 0.4


@pytree
class EdgePrior:
    """g(x) = strength slope knee sum (sqrt(1 + |differences|^2 / knee^2) - 1), with periodic edges.

    That is total variation with its kink rounded, which leaves no staircase and lets `LBFGS`
    solve it. `adapt` sets `slope` and `knee` from the noise and the image's brightness, unless they
    are given. Outside the mask `support`, if there is one, the image is held at zero.
    """

    strength: ArrayLike = 1.0
    slope: Any = None
    knee: Any = None
    support: Any = None
    is_convex: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive(strength=self.strength, slope=self.slope, knee=self.knee)
        if (self.slope is None) != (self.knee is None):
            raise ValueError("give both the slope and the knee, or neither")

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    @jax.jit
    def terms(self, x: Array) -> Array:
        size = sum(map(squared, self._differences(x)))
        rounded = size / (1 + jnp.sqrt(1 + size)) + squared(self._outside(x)) / 2
        return self.strength * self.slope * self.knee * rounded

    @jax.jit
    def gradient(self, x: Array) -> Array:
        parts = self._differences(x)
        shrink = lax.rsqrt(1 + sum(map(squared, parts)))
        pull = gather((shrink * part, taps) for part, taps in zip(parts, GRADIENT, strict=True))
        return self.strength * self.slope * (pull + self._outside(x))

    def curvature(self, shape: Shape) -> Array:
        power = difference_power(shape)
        return self.strength * self.slope / self.knee * (power + (self.support is not None))

    def adapt(self, obs: Observation) -> EdgePrior:
        if self.slope is not None:
            return self
        require_plane(obs.shape, "EdgePrior")
        rough = jnp.abs(deconvolved(dirty_image(obs) / obs.noise, obs.spectrum()))
        # The mean of the image weighted by itself, which empty space does not lower.
        level = (1 + divide(jnp.sum(rough**2), rough.sum())) / 30
        slope, knee = SLOPE * level**SLOPE_POWER, KNEE * level**KNEE_POWER
        return replace(self, slope=slope / obs.noise, knee=knee * obs.noise)

    def rescale(self, s: ArrayLike) -> EdgePrior:
        if self.slope is None:
            return self
        return replace(self, slope=self.slope * s, knee=self.knee / s)

    def _differences(self, x: Array) -> list[Array]:
        if self.knee is None:
            raise ValueError("the prior has no slope and knee yet: give them, or call adapt(obs)")
        require_plane(x.shape, "EdgePrior")
        return correlate(x / self.knee, GRADIENT)

    def _outside(self, x: Array) -> Array:
        return jnp.zeros(()) if self.support is None else jnp.where(self.support, 0, x / self.knee)
