"""The one loop that every solver runs in, and the gradient through its result."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.pytree import assign, is_traced, pytree
from jaxuq.core.status import Status

FIRST_CHECK = 10  # steps, and the least between two checks


@pytree
class Stop:
    """Stop when the last fifth of all steps changed the image by under `tolerance`.

    The change is relative and summed in absolute value, so that faint, wide emission counts. A
    window that grows tells slow progress from none. With tolerance 0 the loop always takes
    `max_steps`, and that is no failure.
    """

    tolerance: Array
    max_steps: Array

    def __init__(self, tolerance: Any, max_steps: Any) -> None:
        if not is_traced(max_steps) and not 1 <= max_steps < 2**31:
            raise ValueError(f"max_steps must be at least 1, not {max_steps}")
        if not is_traced(tolerance) and not 0 <= tolerance < 1:
            raise ValueError(f"tolerance must be at least 0 and under 1, not {tolerance}")
        assign(self, tolerance=jnp.float32(tolerance), max_steps=jnp.int32(max_steps))


def iterate[State](
    step: Callable[[State], State],
    state: State,
    stop: Stop,
    image: Callable[[State], Array],
    ready: Callable[[State], Any] = lambda _: True,
    floor: float = 0,
) -> tuple[State, Status]:
    """Repeat `step` until `image(state)` settles while `ready(state)`.

    Changes are measured against the image plus `floor`.
    """

    def advance(carry: Any) -> Any:
        state, count, _ = carry
        window = jnp.maximum(count // 4, FIRST_CHECK)
        more = jnp.minimum(window, stop.max_steps - count)
        after = lax.fori_loop(0, more, lambda _, s: vary_like(step(s), s), state)
        change = jnp.abs(image(after) - image(state)).sum()
        size = (jnp.abs(image(after)) + floor).sum()
        settled = (change <= stop.tolerance * size) & ready(state) & (more == window)
        done = (settled & (stop.tolerance > 0)) | ~jnp.isfinite(change)
        return after, count + more, done

    unfinished = lambda carry: (carry[1] < stop.max_steps) & ~carry[2]
    start = vary_like((state, jnp.int32(0), jnp.bool_(False)), stop)
    state, _, done = lax.while_loop(unfinished, advance, start)
    diverged = ~jnp.isfinite(image(state)).all()
    return state, Status(diverged=diverged, step_limit=~done & (stop.tolerance > 0))


def repeat_counted[State](
    step: Callable[..., State], state: State, count: Any, limit: int, *given: Any
) -> State:
    """`step(index, state, *given)`, `count` times. That may be traced, and is at most `limit`.

    Gradients pass, to `state` and `given`, in memory that grows as the root of `limit`.
    """
    return _repeat(step, limit, vary_like(state, count, given), count, given)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _repeat(step: Callable[..., Any], limit: int, state: Any, count: Array, given: Any) -> Any:
    return lax.fori_loop(0, count, lambda i, s: vary_like(step(i, s, *given), s), state)


@_repeat.defjvp
def _repeat_derivative(step: Callable[..., Any], limit: int, primals: Any, tangents: Any) -> Any:
    """Only a loop of fixed length can be transposed, so this one skips steps past the count."""
    side, count = math.isqrt(limit - 1) + 1, primals[1]

    def until_count(body: Callable[[Array, Any], Any], firsts: Array, state: Any) -> Any:
        run = lambda state, first: vary_like(body(first, state), state)
        skip = lambda state, first: (
            lax.cond(first < count, run, lambda s, _: s, state, first),
            None,
        )
        return lax.scan(jax.checkpoint(skip), state, firsts)[0]

    def fixed(state: Any, given: Any) -> Any:
        one = lambda index, state: step(index, state, *given)
        chunk = lambda first, state: until_count(one, first + jnp.arange(side), state)
        return until_count(chunk, side * jnp.arange(side), state)

    return jax.jvp(fixed, primals[::2], tangents[::2])


def implicit[State](
    condition: Callable[[State], State],
    solution: State,
    solve: Callable[[Callable[[State], State], State], State],
    is_gradient: bool = False,
) -> State:
    """`solution`, with the derivatives that follow from `condition(solution) = 0`.

    `solve(matvec, b)` inverts the condition's Jacobian or its transpose. No iterate is stored.
    If the condition `is_gradient` of a function of a real image, those two are the same, and the
    transpose that JAX would derive is slower.
    """
    symmetric = is_gradient and not any(map(jnp.iscomplexobj, jax.tree.leaves(solution)))
    tangent = lambda matvec, b: lax.custom_linear_solve(matvec, b, solve, solve, symmetric)
    return lax.custom_root(condition, lax.stop_gradient(solution), lambda _, x: x, tangent)
