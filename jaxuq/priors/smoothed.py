"""A convex prior with its kinks rounded, for methods that follow a gradient."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide
from jaxuq.core.protocols import AnalysisPrior, Shape, SmoothPrior
from jaxuq.core.pytree import pytree


@pytree
class Smoothed:
    """The Moreau-Yosida envelope of g, or of h for g(x) = h(K x). A smooth prior stays as it is.

    Its curvature is at most 1 / `smoothing`.
    """

    prior: Any  # None for a flat one
    smoothing: ArrayLike

    def gradient(self, x: Array) -> Array:
        prior = self.prior
        if prior is None:
            return jnp.zeros_like(x)
        if isinstance(prior, SmoothPrior):
            return prior.gradient(x)
        if isinstance(prior, AnalysisPrior):
            step = self._dual_step(x.shape)
            return prior.synthesise(prior.dual_prox(step * prior.analyse(x), step))
        return (x - prior.prox(x, self.smoothing)) / self.smoothing

    def curvature(self, shape: Shape) -> Array:
        if self.prior is None:
            return jnp.zeros(shape)
        if isinstance(self.prior, SmoothPrior):
            return self.prior.curvature(shape)
        if isinstance(self.prior, AnalysisPrior):
            return self._dual_step(shape) * self.prior.power(shape)
        return jnp.full(shape, 1 / self.smoothing)

    def _dual_step(self, shape: Shape) -> Array:
        return divide(1, self.smoothing * self.prior.power(shape).max())
