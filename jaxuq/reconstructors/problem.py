"""The minimisation that MAP hands to a solver."""

from typing import Any, ClassVar, Protocol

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
    """Minimise chi2 / 2 + g, with the noise as unit, and x >= 0 if `positive`."""

    obs: Any
    prior: Any  # None for a flat one
    positive: bool = static()

    @classmethod
    def of(cls, obs: Observation, prior: Prior, unit: Array) -> "Problem":
        obs = obs.rescale(unit)
        prior = prior.rescale(unit).adapt(obs)
        if isinstance(prior, Positive):
            return cls(obs, prior.prior, True)
        return cls(obs, prior, False)

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the data term. The noise is 1, but has a derivative."""
        return self.obs.residual(x) / self.obs.noise**2

    def prior_gradient(self, x: Array) -> Array:
        return jnp.zeros_like(x) if self.prior is None else self.prior.gradient(x)

    def project(self, x: Array) -> Array:
        return jax.nn.relu(x) if self.positive else x


class Solver(Protocol):
    tolerance: ClassVar[float]  # the default

    def __call__(self, problem: Problem, start: Array, stop: Stop, /) -> tuple[Array, Status]:
        """The minimiser, with implicit derivatives with respect to the problem."""
