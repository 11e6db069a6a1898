"""Solve on an approximate normal operator, and correct it with a few exact passes over the data."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import dot, vary_like
from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.priors.lines import rise
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem

LENGTHS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.03, 0.0)
SLACK = 2.0  # times the tolerance, by which the approximation may mispredict the last cycle
PATIENCE = 5  # times the passes, for a stream


@pytree
class MajorCycles:
    """The Reconstructor that gives `solver`'s image for the exact operator, in few passes.

    It takes an observation with `about(x)`, such as a compressed wide field: the approximate
    observation whose residual at x is exact. A cycle is x <- x + t (solver(obs.about(x)) - x), with
    t from a line search, so the fixed point is the exact minimiser. It stops when a cycle changes
    the residual by under `tolerance` times the noise at every pixel, or after `passes`; under a JAX
    transformation it takes them all.

    Sparse coverage with a large w-term defeats the approximation. Then it ends by solving on the
    exact operator. A stream cannot, so it takes more cycles, and may report a step limit.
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
        allowed = SLACK * self.tolerance

        def cycle(near: Any, _: Any = None) -> tuple[Any, Any]:
            estimate = self.solver(near, near.anchor)
            after, change, miss = _toward(self.solver.prior, near, obs.about(estimate.image))
            return after, (change, miss, estimate.status)

        def exactly(near: Any, _: Status) -> tuple[Any, Status]:
            estimate = MAP(self.solver.prior, self.solver.solver)(obs, near.anchor)
            return obs.about(estimate.image), estimate.status

        if is_traced(self, near):
            near, seen = lax.scan(cycle, vary_like(near, self), length=self.passes)
            _, miss, status = jax.tree.map(lambda each: each[-1], seen)
            alike = lambda finish: lambda *given: vary_like(finish(*given), miss)
            return lax.cond(miss > allowed, alike(exactly), alike(lambda *same: same), near, status)
        on_host = getattr(obs.convolution, "is_on_host", False)
        for count in range(1, self.passes * (PATIENCE if on_host else 1) + 1):
            near, (change, miss, status) = cycle(near)
            if not change > self.tolerance or (count >= self.passes and not miss > allowed):
                return near, status
        return (near, status | Status(step_limit=True)) if on_host else exactly(near, status)


@jax.jit
def _toward(prior: Any, here: Any, there: Any) -> tuple[Any, Array, Array]:
    """The best point between two anchors, along which the data term is an exact quadratic.

    Then how far the residual changed from one to the other, and how far that was mispredicted.
    """
    problem = Problem.of(here, prior, here.noise)
    x, move = here.anchor / here.noise, (there.anchor - here.anchor) / here.noise
    change = (there.anchor_residual - here.anchor_residual) / here.noise
    slope, bend = dot(move, here.anchor_residual / here.noise), -dot(move, change)
    cost = lambda t: t * (t * bend / 2 - slope) + rise(problem.prior, x, x + t * move)
    lengths = jnp.asarray(LENGTHS, x.dtype)
    t = lengths[lax.map(cost, lengths).argmin()]
    ends = {
        name: (getattr(here, name), getattr(there, name))
        for name in ("anchor", "anchor_residual", "anchor_chi2")
    }
    best = {name: last + (1 - t) * (first - last) for name, (first, last) in ends.items()}
    best["anchor_chi2"] -= t * (1 - t) * bend
    return replace(there, **best), jnp.abs(change).max(), jnp.abs(change + here.normal(move)).max()
