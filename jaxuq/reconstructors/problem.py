"""The minimisation that MAP hands to a solver."""

from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, vary_like
from jaxuq.core.loop import Stop
from jaxuq.core.protocols import AnalysisPrior, Observation, Prior, require_real
from jaxuq.core.pytree import pytree, static
from jaxuq.core.status import Status
from jaxuq.priors.positive import Positive

ASCENT_STEPS = 3
FLOOR = 0.5  # times the noise: empty sky never settles relative to itself


@pytree
class Problem:
    """Minimise chi2 / 2 + g, with the noise as unit, and x >= 0 if `positive`."""

    obs: Any
    prior: Any  # None for a flat one
    positive: bool = static()

    @classmethod
    def of(cls, obs: Observation, prior: Prior, unit: Array) -> Problem:
        obs = obs.rescale(unit)
        prior = prior.rescale(unit).adapt(obs)
        if isinstance(prior, Positive):
            require_real(obs, "positivity")
            return cls(obs, prior.prior, True)
        return cls(obs, prior, False)

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the data term. The noise is 1, but has a derivative."""
        return self.obs.residual(x) / self.obs.noise**2

    def prior_gradient(self, x: Array) -> Array:
        return jnp.zeros_like(x) if self.prior is None else self.prior.gradient(x)

    def backward(self, x: Array, dual: Array, size: Array) -> tuple[Array, Array]:
        """The proximal map of the prior with its constraint, and the dual variable that finds it.

        Two proximal maps do not compose, and that of h(K x) has no closed form. A little work on
        the dual each step, with its variable carried along, has the exact minimiser as fixed point.
        """
        if self.prior is None:
            return self.project(x), 0 * dual
        if isinstance(self.prior, AnalysisPrior):
            return self._backward_by_ascent(x, dual, size)
        if not self.positive:
            return self.prior.prox(x, size), 0 * dual
        free = self.prior.prox(x - dual[0], size) + dual[0]  # Dykstra's method
        return self.project(free), (free - self.project(free))[None]

    def first_dual(self, x: Array) -> Array:
        return 0 * (self.prior.analyse(x) if isinstance(self.prior, AnalysisPrior) else x[None])

    def _backward_by_ascent(self, x: Array, dual: Array, size: Array) -> tuple[Array, Array]:
        prior, step = self.prior, divide(1, size * self.prior.power(x.shape).max())
        image = lambda u: self.project(x - size * prior.synthesise(u))
        ascend = lambda _, u: prior.dual_prox(u + step * prior.analyse(image(u)), step)
        u = lax.fori_loop(0, ASCENT_STEPS, ascend, vary_like(dual / size, x, prior))
        return image(u), size * u

    def project(self, x: Array) -> Array:
        return jax.nn.relu(x) if self.positive else x


class Solver(Protocol):
    tolerance: ClassVar[float]  # the default

    def __call__(self, problem: Problem, start: Array, stop: Stop, /) -> tuple[Array, Status]:
        """The minimiser, with implicit derivatives with respect to the problem."""


class SplittingSolver(Solver, Protocol):
    def step_size(self, problem: Problem, /) -> Array:
        """The step of its proximal maps, in the end."""
