"""Forward-backward splitting and FISTA (Beck and Teboulle 2009)."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import dot, vary_like
from jaxuq.core.loop import Stop, implicit, iterate
from jaxuq.core.protocols import AnalysisPrior, ProximalPrior
from jaxuq.core.pytree import pytree
from jaxuq.core.status import Status
from jaxuq.reconstructors.operator_norm import operator_norm
from jaxuq.reconstructors.problem import FLOOR, Problem

COOLING = 0.97  # of the prior's excess strength, each step

Point = tuple[Array, Array]  # the image, and the dual variable of `Problem.backward`


class _State(NamedTuple):
    point: Point
    ahead: Array  # where the next step starts
    momentum: Array
    boost: Array  # on the prior's strength; it falls to 1


@pytree
class FISTA:
    """x <- prox(z - gradient(z) / L), from a point z that runs ahead of x.

    L bounds the curvature, and z is that of Beck and Teboulle (2009). Momentum restarts when it
    points uphill (O'Donoghue and Candes 2015). The prior starts strong and relaxes geometrically,
    so bright sources are placed before faint ones.
    """

    # A sparse prior leaves valleys that are almost flat, along which the image creeps for long.
    tolerance: ClassVar[float] = 5e-3
    accelerated: ClassVar[bool] = True

    def __call__(self, problem: Problem, start: Array, stop: Stop) -> tuple[Array, Status]:
        size = self.step_size(problem)  # a denoiser's fixed point moves with it
        fixed, fixed_size = lax.stop_gradient((problem, size))
        first = vary_like((start, fixed.first_dual(start)), problem)
        step = lambda point, boost: _step(fixed, point, fixed_size, boost)
        point, status = self._run(step, first, _boost(fixed, start), stop, FLOOR)

        def solve(matvec: Callable[[Array], Array], b: Array) -> Array:
            step = lambda p, _: _split(_join(p) - matvec(_join(p)) + b)
            return _join(self._run(step, _split(b), jnp.ones(()), stop, 0)[0])

        change = lambda p: p - _join(_step(problem, _split(p), size, 1))
        return implicit(change, _join(point), solve)[0], status

    def step_size(self, problem: Problem) -> Array:
        """The step of its proximal maps, from the greatest curvature L."""
        lipschitz = operator_norm(problem.obs)
        if problem.prior is not None and not _has_backward(problem):
            lipschitz += problem.prior.curvature(problem.obs.shape).max()
        return (1 if self.accelerated else 1.8) / lipschitz

    def _run(
        self, step: Callable[..., Point], first: Point, boost: Array, stop: Stop, floor: float
    ) -> tuple[Point, Status]:
        def advance(state: _State) -> _State:
            point = step((state.ahead, state.point[1]), state.boost)
            move = point[0] - state.point[0]
            keep = self.accelerated & (dot(state.ahead - point[0], move) <= 0)
            before = jnp.where(keep, state.momentum, 1)
            momentum = (1 + jnp.sqrt(1 + 4 * before**2)) / 2
            ahead = point[0] + (before - 1) / momentum * move
            return _State(point, ahead, momentum, jnp.maximum(cooling * state.boost, 1))

        # However few the steps, the second half of them solve the problem that was set.
        cooling = jnp.minimum(COOLING, boost ** (-1 / jnp.maximum(stop.max_steps // 2, 1)))
        state = _State(first, first[0], jnp.ones(()), boost)
        image, is_cool = lambda s: s.point[0], lambda s: s.boost == 1
        state, status = iterate(advance, state, stop, image, is_cool, floor)
        return state.point, status


@pytree
class ForwardBackward(FISTA):
    """x <- prox(x - 1.8 gradient(x) / L): FISTA without momentum. Slower, but never uphill."""

    accelerated: ClassVar[bool] = False


def _join(point: Point) -> Array:
    return jnp.concatenate([point[0][None], point[1]])


def _split(stack: Array) -> Point:
    return stack[0], stack[1:]


def _has_backward(problem: Problem) -> bool:
    return isinstance(problem.prior, ProximalPrior | AnalysisPrior)


def _step(problem: Problem, point: Point, size: Array, boost: Array | int) -> Point:
    x, dual = point
    descent = problem.descent(x)
    if not _has_backward(problem):
        return problem.project(x + size * (descent - problem.prior_gradient(x))), 0 * dual
    return problem.backward(x + size * descent, dual, size * boost)


def _boost(problem: Problem, start: Array) -> Array:
    """A strength at which the prior holds back a few per cent of the first step's peak."""
    if not _has_backward(problem):
        return jnp.ones(())
    return jnp.maximum(0.03 * jnp.abs(problem.descent(start)).max(), 1)
