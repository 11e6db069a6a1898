"""Fill a mask in with what a convex prior finds most likely, given the rest of the image."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import divide, vary_like
from jaxuq.core.loop import Stop
from jaxuq.core.protocols import Shape, SmoothPrior
from jaxuq.core.pytree import pytree, static
from jaxuq.core.status import Status
from jaxuq.priors.smoothed import Smoothed
from jaxuq.reconstructors.problem import Problem
from jaxuq.reconstructors.quasi_newton import LBFGS

STAGES = 4  # of less and less smoothing, for a prior with kinks
LAST_SMOOTHING = 0.01  # in units of the noise
STIFFNESS = 1e4  # L-BFGS expects curvatures above the 1 that data would give


def inpaint(problem: Problem, image: Array, mask: Array) -> tuple[Array, Status]:
    """The minimiser of g within the mask. The noise is the unit."""

    def solve(start: Array, smoothing: Array) -> tuple[Array, Status]:
        prior = _Within(Smoothed(problem.prior, smoothing), image, mask)
        alone = vary_like(Problem(_NoData(image.shape), prior, problem.positive))
        return LBFGS()(alone, start, vary_like(Stop(LBFGS.tolerance, 20_000), alone))

    shares = np.linspace(1, 0, 1 if isinstance(problem.prior, SmoothPrior) else STAGES)
    first = lax.stop_gradient(0.1 * jnp.abs(image).max() + 1)
    smoothings = LAST_SMOOTHING * (first / LAST_SMOOTHING) ** shares
    step = lambda start, smoothing: solve(lax.stop_gradient(start), smoothing)
    filled, status = lax.scan(step, vary_like(jnp.where(mask, 0, image), problem), smoothings)
    return filled, status.any()


@pytree
class _Within:
    """The prior as a function of the masked pixels alone, times a constant."""

    prior: Smoothed
    image: Array
    mask: Array

    def gradient(self, x: Array) -> Array:
        gradient = self.prior.gradient(jnp.where(self.mask, x, self.image))
        return self._factor(x.shape) * self.mask * gradient

    def curvature(self, shape: Shape) -> Array:
        return self._factor(shape) * self.prior.curvature(shape)

    def _factor(self, shape: Shape) -> Array:
        return lax.stop_gradient(divide(STIFFNESS, self.prior.curvature(shape).max()))


@pytree
class _NoData:
    shape: Shape = static()
    noise: float = static(default=1.0)

    def normal(self, x: Array) -> Array:
        return 0 * x

    residual = normal

    def spectrum(self) -> Array:
        return jnp.zeros(self.shape)
