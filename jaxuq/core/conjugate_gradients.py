"""Symmetric positive linear systems."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, vary_like
from jaxuq.core.loop import Stop, iterate
from jaxuq.core.status import Status

Map = Callable[[Array], Array]
State = tuple[Array, Array, Array, Array]

CONVERGED = 1e-9  # of the first step's energy


def conjugate_gradients(
    matvec: Map, b: Array, precondition: Map, stop: Stop
) -> tuple[Array, Status]:
    """The x with matvec(x) = b."""
    unit, start = _start(b)
    step = lambda state: _step(matvec, precondition, state, 0)
    state, status = iterate(step, start, stop, lambda state: state[0])
    return unit * state[0], status


def conjugate_gradient_steps(matvec: Map, b: Array, precondition: Map, steps: int) -> Array:
    """A few steps toward it, which JAX can differentiate."""
    unit, start = _start(b)

    def step(carry: tuple[State, Array], _: None) -> tuple[tuple[State, Array], None]:
        # Once solved, steps would divide rounding errors, and their derivatives overflow.
        state = _step(matvec, precondition, *carry)
        return (state, jnp.maximum(carry[1], CONVERGED * state[3])), None

    return unit * lax.scan(step, vary_like((start, start[3])), length=steps)[0][0][0]


def _start(b: Array) -> tuple[Array, State]:
    unit = lax.stop_gradient(jnp.abs(b).max())  # products of the entries must stay in range
    zero = jnp.zeros_like(b)
    return unit, (zero, divide(b, unit), zero, jnp.zeros((), b.real.dtype))


def _step(matvec: Map, precondition: Map, state: State, slack: Array | int) -> State:
    x, residual, direction, previous = state
    steepest = precondition(residual)
    size = dot(residual, steepest)
    direction = steepest + divide(size, previous + slack) * direction
    image = matvec(direction)
    length = divide(size, dot(direction, image) + slack)
    return x + length * direction, residual - length * image, direction, size
