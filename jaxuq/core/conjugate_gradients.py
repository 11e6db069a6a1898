"""Symmetric positive linear systems."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import divide, dot
from jaxuq.core.loop import Stop, iterate

Map = Callable[[Array], Array]
State = tuple[Array, Array, Array, Array]


def conjugate_gradients(matvec: Map, b: Array, precondition: Map, stop: Stop) -> Array:
    """The x with matvec(x) = b."""

    def step(state: State) -> State:
        x, residual, direction, previous = state
        steepest = precondition(residual)
        size = dot(residual, steepest)
        direction = steepest + divide(size, previous) * direction
        image = matvec(direction)
        length = divide(size, dot(direction, image))
        return x + length * direction, residual - length * image, direction, size

    unit = jnp.abs(b).max()  # products of the entries must stay in range
    zero = jnp.zeros_like(b)
    start = zero, divide(b, unit), zero, jnp.zeros((), b.dtype)
    return unit * iterate(step, start, stop, lambda state: state[0])[0][0]
