"""The smooth potential that a chain follows, and the metric in which it does."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import filter_image, rms, white_noise
from jaxuq.core.protocols import Shape, SmoothPrior
from jaxuq.core.pytree import pytree, replace
from jaxuq.priors.smoothed import Smoothed
from jaxuq.reconstructors.operator_norm import Whitened, operator_norm
from jaxuq.reconstructors.problem import Problem

KNEE = 0.2  # the smoothing times the prior's slope squared. It moves a variance by under 1%
WALL = 0.02  # the smoothing of positivity, times a pixel's precision
LEAST_PRECISION = 1e-6  # times the mean


@pytree
class Potential:
    """V = chi2 / 2 + g, with its kinks and positivity's wall rounded. The noise is the unit."""

    problem: Problem
    prior: Any  # with `gradient` and `curvature`
    wall: Array | None  # its smoothing

    @classmethod
    def of(cls, problem: Problem, smoothing: Any = None) -> Potential:
        """The usual smoothing, 1 / L, is far less than accuracy needs, and makes steps as short."""
        prior, shape = problem.prior, problem.obs.shape
        if prior is None or isinstance(prior, SmoothPrior):
            smooth = Smoothed(prior, 1.0)
        else:
            # With hardly any smoothing, a rough image meets the full slope everywhere.
            rough = jax.random.normal(jax.random.key(0), shape, problem.obs.dtype)
            slope = rms(Smoothed(prior, 0.01 * rough.size / prior.potential(rough)).gradient(rough))
            smooth = Smoothed(prior, KNEE / slope**2 if smoothing is None else smoothing)
        if not problem.positive:
            return cls(problem, smooth, None)
        if smoothing is None:
            smoothing = WALL / (1 + KNEE * smooth.curvature(shape).mean())
        return cls(problem, smooth, smoothing)

    def gradient(self, x: Array) -> Array:
        return self.prior_gradient(x) - self.problem.descent(x)

    def prior_gradient(self, x: Array) -> Array:
        if self.wall is None:
            return self.prior.gradient(x)
        # The wall starts early by as much as it lets through, which cancels its first-order bias.
        start = jnp.sqrt(math.pi / 2 * self.wall)
        return self.prior.gradient(x) - jax.nn.relu(start - x) / self.wall

    def curvature(self, shape: Shape) -> Array:
        return self.prior.curvature(shape) + (0 if self.wall is None else 1 / self.wall)


@pytree
class Metric:
    """A Fourier-diagonal or constant M, scaled so that M times V's Hessian has norm 1."""

    response: Array

    @classmethod
    def of(cls, potential: Potential, precondition: bool) -> Metric:
        obs = potential.problem.obs
        curvature = potential.curvature(obs.shape) * obs.noise**2
        precision = obs.spectrum() + curvature
        response = 1 / (precision + LEAST_PRECISION * precision.mean()) if precondition else 1.0
        response = jnp.asarray(response)
        norm = operator_norm(Whitened(obs, curvature, jnp.broadcast_to(response, obs.shape)))
        return cls(response * obs.noise**2 / norm)

    def __call__(self, x: Array) -> Array:
        return filter_image(x, self.response) if self.response.ndim else self.response * x

    def power(self, exponent: float) -> Metric:
        return replace(self, response=self.response**exponent)

    def noise(self, key: Array, like: Array) -> Array:
        """Of covariance M."""
        return self.power(0.5)(white_noise(key, like.shape, like.dtype))
