"""The minimisation that MAP hands to a solver."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.loop import Stop
from jaxuq.core.protocols import Observation, Prior
from jaxuq.core.pytree import pytree, static
from jaxuq.core.status import Status
from jaxuq.priors.positive import Positive


@pytree
class Problem:
    """Minimise chi2 / 2 + g + flux_cost sum(x), with the noise as unit, and x >= 0 if `positive`."""

    obs: Any
    prior: Any  # None for a flat one
    flux_cost: Array
    positive: bool = static()

    @classmethod
    def of(cls, obs: Observation, prior: Prior, unit: Array) -> "Problem":
        obs = obs.rescale(unit)
        prior = prior.rescale(unit).adapt(obs)
        if isinstance(prior, Positive):
            return cls(obs, prior.prior, prior.sparsity / obs.noise, True)
        return cls(obs, prior, jnp.zeros(()), False)

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the data and flux terms. The noise is 1, but has a derivative."""
        return self.obs.residual(x) / self.obs.noise**2 - self.flux_cost

    def prior_gradient(self, x: Array) -> Array:
        return jnp.zeros_like(x) if self.prior is None else self.prior.gradient(x)

    def project(self, x: Array) -> Array:
        return jax.nn.relu(x) if self.positive else x


class Solver(Protocol):
    def __call__(self, problem: Problem, start: Array, stop: Stop, /) -> tuple[Array, Status]:
        """The minimiser, with implicit derivatives with respect to the problem."""
