"""The maximum a posteriori image."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.checks import require_shape
from jaxuq.core.loop import Stop
from jaxuq.core.protocols import AnalysisPrior, Observation, Prior, ProximalPrior, SmoothPrior
from jaxuq.core.pytree import assign, pytree
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.core.trained import Trained
from jaxuq.priors.positive import Positive
from jaxuq.reconstructors.admm import ADMM
from jaxuq.reconstructors.primal_dual import PrimalDual
from jaxuq.reconstructors.problem import Problem, Solver
from jaxuq.reconstructors.proximal import FISTA
from jaxuq.reconstructors.quasi_newton import LBFGS

# The priors that each takes, in order of preference.
SOLVERS: dict[type, Any] = {
    LBFGS: SmoothPrior,
    FISTA: (SmoothPrior, ProximalPrior, AnalysisPrior),
    ADMM: ProximalPrior,
    PrimalDual: (ProximalPrior, AnalysisPrior),
}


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
        solver = _solver_for(_inner(prior), solver)
        tolerance = solver.tolerance if tolerance is None else tolerance
        assign(self, prior=prior, solver=solver, stop=Stop(tolerance, max_steps))

    def __call__(self, obs: Observation, start: Array | None = None) -> Estimate:
        start = jnp.zeros(obs.shape, obs.dtype) if start is None else start
        require_shape("start", start, obs.shape)
        return self._solve(obs, start)

    @jax.jit
    def _solve(self, obs: Observation, start: Array) -> Estimate:
        unit = lax.stop_gradient(obs.noise)
        start, stop = lax.stop_gradient((start.astype(obs.dtype) / unit, self.stop))
        problem, start, stop = vary_like((Problem.of(obs, self.prior, unit), start, stop))
        image, status = self.solver(problem, problem.project(start), stop)
        if getattr(inner := _inner(self.prior), "trained", Trained()).ranges:
            status |= inner.trained.status(inner.conditions(obs))
        return Estimate(image * unit, status | Status.of(image * unit))


def _inner(prior: Any) -> Any:
    return prior.prior if isinstance(prior, Positive) else prior


def _solver_for(prior: Any, solver: Solver | None) -> Solver:
    for given in (prior, solver):
        if isinstance(given, type):
            raise TypeError(f"give {given.__name__}(...), not the class itself")
    able = [kind for kind, needs in SOLVERS.items() if prior is None or isinstance(prior, needs)]
    name = type(prior).__name__
    if not able:
        raise TypeError(f"{name} is neither a SmoothPrior, a ProximalPrior nor an AnalysisPrior")
    if isinstance(solver, tuple(SOLVERS)) and not isinstance(solver, tuple(able)):
        needs = "a smooth prior" if isinstance(solver, LBFGS) else "a proximal prior"
        raise TypeError(f"{type(solver).__name__} needs {needs}; use {able[0].__name__} for {name}")
    return solver or able[0]()
