"""Solve on an approximate normal operator, and correct it with a few exact passes over the data."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import dot, require_count, vary_like
from jaxuq.core.pytree import assign, is_traced, pytree, replace, require_positive, static
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.priors.lines import rise
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem

LENGTHS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.03, 0.0)


@pytree
class MajorCycles:
    """The Reconstructor that gives `solver`'s image for the exact operator, in few passes.

    It takes an observation with `about(x)`, such as a compressed wide field: the approximate
    observation whose residual at x is exact. So the fixed point is the exact minimiser. It stops
    when a cycle changes the residual by under `tolerance` times the noise at every pixel, or after
    `passes`. Under a JAX transformation it always takes them all.
    """

    solver: MAP
    tolerance: Any
    passes: int = static()

    def __init__(self, solver: MAP, passes: int = 9, tolerance: float = 0.5) -> None:
        if not isinstance(solver, MAP):
            raise TypeError(f"the solver must be a MAP, not a {type(solver).__name__}")
        require_count("passes", passes)
        require_positive(tolerance=tolerance)
        assign(self, solver=solver, passes=passes, tolerance=tolerance)

    def __call__(self, obs: Any, start: Array | None = None) -> Estimate:
        near, status = self.settle(obs, start)
        return Estimate(near.anchor, status | Status.of(near.anchor))

    def settle(self, obs: Any, start: Array | None = None) -> tuple[Any, Status]:
        """The approximate observation about the answer, on which any method can run cheaply."""
        near = obs.about(jnp.zeros(obs.shape, obs.dtype) if start is None else start)

        def cycle(near: Any, _: Any = None) -> tuple[Any, Any]:
            estimate = self.solver(near, near.anchor)
            after, change = _toward(self.solver.prior, near, obs.about(estimate.image))
            return after, (change, estimate.status)

        if is_traced(self, near):
            near, (_, statuses) = lax.scan(cycle, vary_like(near, self), length=self.passes)
            return near, jax.tree.map(lambda flags: flags[-1], statuses)
        for _ in range(self.passes):
            near, (change, status) = cycle(near)
            if not change > self.tolerance:
                break
        return near, status


@jax.jit
def _toward(prior: Any, here: Any, there: Any) -> tuple[Any, Array]:
    """The best point between two anchors. The data term is an exact quadratic along the line."""
    problem = Problem.of(here, prior, here.noise)
    x, move = here.anchor / here.noise, (there.anchor - here.anchor) / here.noise
    change = (there.anchor_residual - here.anchor_residual) / here.noise
    slope, bend = dot(move, here.anchor_residual / here.noise), -dot(move, change)
    data = lambda t: t * (t * bend / 2 - slope)
    lengths = jnp.asarray(LENGTHS, x.dtype)
    costs = lax.map(lambda t: data(t) + rise(problem.prior, x, x + t * move), lengths)
    t = lengths[costs.argmin()]
    between = lambda name: (
        getattr(there, name) + (1 - t) * (getattr(here, name) - getattr(there, name))
    )
    chi2 = between("anchor_chi2") - t * (1 - t) * bend
    moved = {name: between(name) for name in ("anchor", "anchor_residual")}
    return replace(there, **moved, anchor_chi2=chi2), jnp.abs(change).max()
