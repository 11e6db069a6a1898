"""Projected, preconditioned L-BFGS for smooth priors."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, filter_image, squared, vary_like
from jaxuq.core.conjugate_gradients import conjugate_gradients
from jaxuq.core.loop import Stop, implicit, iterate
from jaxuq.core.protocols import is_linear
from jaxuq.core.pytree import pytree
from jaxuq.core.slabs import slab_count
from jaxuq.core.status import Status
from jaxuq.reconstructors.problem import Problem

MEMORY = 3
# The prior's curvature is a bound, met only in empty sky, and the spectrum is blurred.
PRIOR_SHARE, SPECTRUM_FLOOR = 0.08, 0.3


class _State(NamedTuple):
    x: Array
    descent: Array  # of the data term
    gradient: Array
    moves: Array  # the last few, in a ring
    changes: Array  # of the gradient over those moves
    inverse_curvatures: Array  # 1 / <move, change>, and 0 for an empty place
    newest: Array
    scale: Array  # on the preconditioner


@dataclass(frozen=True)
class _Preconditioner:
    response: Array
    stride: Array

    def __call__(self, v: Array) -> Array:
        return self.stride * filter_image(self.stride * v, self.response)

    def square(self, v: Array) -> Array:
        """<v, self(v)>, by Parseval's theorem for half the price."""
        if jnp.iscomplexobj(v) or slab_count() > 1:
            return dot(v, self(v))
        spectrum, n = jnp.fft.rfftn(self.stride * v), v.shape[-1]
        copies = np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2)
        power = squared(spectrum) * self.response[..., : n // 2 + 1]
        return jnp.sum(copies * power) / v.size


@pytree
class LBFGS:
    """Quasi-Newton steps (Liu and Nocedal 1989) at one operator call each, with no line search.

    x <- x - H gradient(x), where H estimates the inverse Hessian from the last three moves. It
    starts from the inverse of a Fourier-diagonal Hessian, which evens out the coverage. Under
    positivity, pixels held at zero sit out, and bright ones take longer steps. A move that
    overshoots is not taken, but its curvature is kept.
    """

    tolerance: ClassVar[float] = 1e-3

    def __call__(self, problem: Problem, start: Array, stop: Stop) -> tuple[Array, Status]:
        fixed = lax.stop_gradient(problem)
        response = SPECTRUM_FLOOR + fixed.obs.spectrum()
        if fixed.prior is not None:
            response += PRIOR_SHARE * fixed.prior.curvature(start.shape)
        precondition = functools.partial(_Preconditioner, 1 / response)

        def step(state: _State) -> _State:
            free, stride = _freedom(fixed, state.x, state.gradient)
            return _advance(fixed, state, free, precondition(stride))

        # With no gradient yet the first move is zero, and computes it.
        zero, empty = jnp.zeros_like(start), jnp.zeros((MEMORY, *start.shape), start.dtype)
        memory = empty, empty, jnp.zeros(MEMORY, start.real.dtype), jnp.int32(0)
        state = _State(start, fixed.descent(start), zero, *memory, jnp.ones(()))
        state, status = iterate(step, vary_like(state, problem), stop, lambda s: s.x)
        free, stride = _freedom(fixed, state.x, state.gradient)

        def condition(x: Array) -> Array:
            inside = jnp.where(free, x, state.x)
            return jnp.where(free, problem.prior_gradient(inside) - problem.descent(inside), x)

        def solve(matvec: Callable[[Array], Array], b: Array) -> Array:
            inside = conjugate_gradients(matvec, b * free, precondition(stride), stop)[0]
            return jnp.where(free, inside, b)

        return implicit(condition, state.x, solve, is_gradient=True), status


def _freedom(problem: Problem, x: Array, gradient: Array) -> tuple[Array, Array]:
    """Which pixels may move, and the root of how much more readily than others."""
    if not problem.positive:
        return jnp.ones_like(x, bool), jnp.ones_like(x.real)
    free = (x > 0) | (gradient < 0)
    return free, free * jnp.sqrt(jnp.sqrt(1 + x))


def _direction(state: _State, gradient: Array, precondition: _Preconditioner) -> Array:
    """The inverse Hessian times the gradient, by the two-loop recursion."""
    places = [(state.newest - age) % MEMORY for age in range(MEMORY)]
    q, shares = gradient, []
    for i in places:
        shares.append(state.inverse_curvatures[i] * dot(state.moves[i], q))
        q -= shares[-1] * state.changes[i]
    q = state.scale * precondition(q)
    for i, share in zip(reversed(places), reversed(shares), strict=True):
        q += (share - state.inverse_curvatures[i] * dot(state.changes[i], q)) * state.moves[i]
    return q


def _advance(problem: Problem, state: _State, free: Array, precondition: _Preconditioner) -> _State:
    direction = free * _direction(state, free * state.gradient, precondition)
    direction = problem.project(state.x - direction) - state.x
    normal = problem.obs.normal(direction)
    slope = dot(state.gradient, direction)
    length = jnp.clip(divide(-slope, jnp.maximum(dot(direction, normal), -slope)), 0, 1)
    move = length * direction
    x = problem.project(state.x + move)
    descent = state.descent - length * normal if is_linear(problem.obs) else problem.descent(x)
    gradient = problem.prior_gradient(x) - descent
    change = gradient - state.gradient

    curvature = dot(move, change)
    refused = (length > 0) & (dot(gradient, direction) > -0.8 * slope)
    scale = jnp.where(curvature > 0, divide(curvature, precondition.square(change)), state.scale)
    newest = (state.newest + 1) % MEMORY
    inverse = state.inverse_curvatures * (slope < 0)  # uphill: forget, and descend steeply next
    keep = lambda old, new: jnp.where(refused, old, new)
    return _State(
        keep(state.x, x),
        keep(state.descent, descent),
        keep(state.gradient, gradient),
        state.moves.at[newest].set(move),
        state.changes.at[newest].set(change),
        inverse.at[newest].set(jnp.maximum(divide(1, curvature), 0)),
        newest,
        jnp.where(refused | (slope > 0), jnp.minimum(scale, state.scale) / 2, scale),
    )
