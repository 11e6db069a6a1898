"""The Gaussian prior, whose posterior is known exactly."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import filter_image, squared
from jaxuq.core.checks import require_positive, require_shape
from jaxuq.core.protocols import Observation, Shape
from jaxuq.core.pytree import assign, pytree, replace
from jaxuq.priors.spectrum_fit import fit_spectrum


@pytree
class GaussianPrior:
    """g(x) = sum |F x|^2 / (2 variance), with F the orthonormal FFT.

    `variance` is a number for white noise, or a power spectrum laid out as `fftn` of an image. By
    default a smooth spectrum is fitted to the observation. In a complex image it is that of each
    real component.
    """

    variance: Any
    is_convex: ClassVar[bool] = True
    is_proper: ClassVar[bool] = True

    def __init__(self, variance: ArrayLike | None = None) -> None:
        require_positive(variance=variance)
        assign(self, variance=None if variance is None else jnp.asarray(variance, float))

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    def terms(self, x: Array) -> Array:
        return squared(self._filter(x, jnp.sqrt(self.curvature(x.shape)))) / 2

    def gradient(self, x: Array) -> Array:
        return self._filter(x, self.curvature(x.shape))

    def prox(self, x: Array, step: ArrayLike) -> Array:
        return self._filter(x, 1 / (1 + self.curvature(x.shape) * step))

    def curvature(self, shape: Shape) -> Array:
        if self.variance is None:
            raise ValueError("the prior has no variance yet: give one, or call adapt(obs)")
        if self.variance.ndim == 0:
            return jnp.broadcast_to(1 / self.variance, shape)
        require_shape("the power spectrum", self.variance, shape)
        # A real image has the same power at k and -k.
        mirrored = jnp.roll(jnp.flip(self.variance), 1, tuple(range(len(shape))))
        return (1 / self.variance + 1 / mirrored) / 2

    def adapt(self, obs: Observation) -> GaussianPrior:
        return replace(self, variance=fit_spectrum(obs)) if self.variance is None else self

    def rescale(self, s: ArrayLike) -> GaussianPrior:
        return self if self.variance is None else replace(self, variance=self.variance / s / s)

    def _filter(self, x: Array, response: Array) -> Array:
        return x * response if self.variance.ndim == 0 else filter_image(x, response)
