"""The maximum a posteriori image."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import require_shape, vary_like
from jaxuq.core.loop import Stop
from jaxuq.core.protocols import Observation, Prior, ProximalPrior, SmoothPrior
from jaxuq.core.pytree import assign, pytree
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.priors.positive import Positive
from jaxuq.reconstructors.admm import ADMM
from jaxuq.reconstructors.problem import Problem, Solver
from jaxuq.reconstructors.proximal import FISTA
from jaxuq.reconstructors.quasi_newton import LBFGS


@pytree
class MAP:
    """The Reconstructor that minimises chi2(x) / 2 + prior.potential(x).

    It picks `LBFGS` for a smooth prior and `FISTA` for any other, and their step sizes. It stops
    when the last fifth of its steps changed the image by under `tolerance`; with tolerance 0 it
    takes exactly `max_steps`. Derivatives are those of the exact minimiser.
    """

    prior: Any
    solver: Solver
    stop: Stop

    def __init__(
        self,
        prior: Prior,
        solver: Solver | None = None,
        *,
        tolerance: float | None = None,
        max_steps: int = 20_000,
    ) -> None:
        inner = prior.prior if isinstance(prior, Positive) else prior
        is_smooth = inner is None or isinstance(inner, SmoothPrior)
        if not is_smooth and not isinstance(inner, ProximalPrior):
            raise TypeError(f"{type(inner).__name__} is neither a SmoothPrior nor a ProximalPrior")
        if isinstance(solver, LBFGS) and not is_smooth:
            raise TypeError(f"LBFGS needs a smooth prior; use FISTA for {type(inner).__name__}")
        if isinstance(solver, ADMM) and not isinstance(inner, ProximalPrior | None):
            raise TypeError(f"ADMM needs a proximal prior; use LBFGS for {type(inner).__name__}")
        solver = solver or (LBFGS() if is_smooth else FISTA())
        tolerance = solver.tolerance if tolerance is None else tolerance
        assign(self, prior=prior, solver=solver, stop=Stop(tolerance, max_steps))

    def __call__(self, obs: Observation, start: Array | None = None) -> Estimate:
        start = jnp.zeros(obs.shape, obs.dtype) if start is None else start
        require_shape("start", start, obs.shape)
        return self._solve(obs, start)

    @jax.jit
    def _solve(self, obs: Observation, start: Array) -> Estimate:
        unit = lax.stop_gradient(obs.noise)
        problem, start = vary_like(
            (Problem.of(obs, self.prior, unit), lax.stop_gradient(start).astype(obs.dtype) / unit)
        )
        image, status = self.solver(problem, problem.project(start), lax.stop_gradient(self.stop))
        return Estimate(image * unit, status | Status.of(image * unit))
