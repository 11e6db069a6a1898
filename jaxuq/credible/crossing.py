"""Where a convex function of one number rises through a level."""

import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, root, vary_like
from jaxuq.core.protocols import Line

MAX_STEPS = 60
PRECISION = 1e-4  # of the last step, against the distance from the start
GROWTH = 16.0  # at most, of that distance in one step
ENDLESS = 1e12


def last_crossing(line: Line, curvature: Array) -> Array:
    """The greatest t with value(t) <= 0, where `line(t)` gives value and slope.

    It is NaN if there is none, and infinite if they have no end. The function must curve by
    `curvature` or more. Then the parabola that touches it from below crosses 0 no sooner than it
    does, and stepping to that crossing closes in from the right, as fast as Newton's method. If a
    parabola never reaches 0, or does so only beyond where the last one did, nor does the function.
    """

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        t, is_bound, _, count = state
        value, slope = line(t)
        spread = slope**2 - 2 * curvature * value
        width = root(jnp.maximum(spread, 0))
        # The form without cancellation, on each side.
        move = jnp.where(slope > 0, divide(-2 * value, slope + width), (width - slope) / curvature)
        limit = GROWTH * (jnp.abs(t) + jnp.sqrt(jnp.abs(value) / (curvature + 1)) + 1)
        is_empty = (value > 0) & (
            (spread < 0) | (is_bound & (slope <= 0)) | (width + curvature == 0)
        )
        is_bound = move <= limit
        t = jnp.where(is_empty, jnp.nan, t + jnp.where(is_bound, move, limit))
        t = jnp.where(t > ENDLESS, jnp.inf, t)
        is_done = ~jnp.isfinite(t) | (jnp.abs(move) <= PRECISION * (jnp.abs(t) + PRECISION))
        return t, is_bound, is_done, count + 1

    zero = jnp.zeros_like(curvature)
    start = vary_like((zero, jnp.bool_(False), jnp.bool_(False), jnp.int32(0)), line(zero), zero)
    return lax.while_loop(lambda state: ~state[2] & (state[3] < MAX_STEPS), step, start)[0]
