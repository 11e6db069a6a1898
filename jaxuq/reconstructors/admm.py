"""The alternating direction method of multipliers."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import filter_image, vary_like
from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.conjugate_gradients import conjugate_gradient_steps
from jaxuq.core.loop import Stop, implicit, iterate
from jaxuq.core.protocols import Observation, dirty_image
from jaxuq.core.pytree import pytree, static
from jaxuq.core.status import Status
from jaxuq.reconstructors.gradients import brightness
from jaxuq.reconstructors.problem import FLOOR, Problem

COOLING = 0.8  # of the step's excess, each step
STEP = 0.02  # times the image's peak over the noise
HEAT = 0.1  # the root of the first step, over the image's peak


class _State(NamedTuple):
    point: Array  # x, w and the dual variable of positivity
    excess: Array  # a factor on the step; it falls to 1


@pytree
class ADMM:
    """v <- prox(w); x <- the data term's proximal map at 2 v - w; w <- w + x - v.

    That is ADMM (Gabay and Mercier 1976), with w - v as its scaled dual variable. Each x is
    `inner_steps` of preconditioned conjugate gradients from the last, so the fixed point is exact
    however few they are. `step` is in units of the noise squared, and by default grows with the
    image's brightness.
    """

    step: float | None = None
    inner_steps: int = static(default=4)
    tolerance: ClassVar[float] = 5e-3

    def __post_init__(self) -> None:
        require_positive(step=self.step)
        require_count("inner_steps", self.inner_steps)

    def __call__(self, problem: Problem, start: Array, stop: Stop) -> tuple[Array, Status]:
        steps = self.inner_steps
        fixed, spectrum = lax.stop_gradient((problem, problem.obs.spectrum()))
        size, peak = self.step_size(problem), brightness(fixed.obs, dirty_image(fixed.obs))
        final = lax.stop_gradient(size)

        def advance(state: _State) -> _State:
            # Long steps first, which place bright sources. The dual variables shrink with them.
            (x, w, dual), size = state.point, state.excess * final
            v, (dual,) = fixed.backward(w, dual[None], size)
            x += resolve(fixed.obs, spectrum, 2 * v - w - x + size * fixed.descent(x), size, steps)
            excess = jnp.maximum(cooling * state.excess, 1)
            shrink = jnp.sqrt(excess / state.excess)
            return _State(jnp.stack([x, x + shrink * (w - v), shrink * dual]), excess)

        excess = lax.stop_gradient(jnp.maximum((HEAT * peak) ** 2 / size, 1))
        cooling = jnp.minimum(COOLING, excess ** (-1 / jnp.maximum(stop.max_steps // 2, 1)))
        first = vary_like(_State(jnp.stack([start, start, 0 * start]), excess), problem)
        image, is_cool = lambda s: s.point[0], lambda s: s.excess == 1
        state, status = iterate(advance, first, stop, image, is_cool, FLOOR)

        def defect(point: Array) -> Array:
            x, w, dual = point
            v, (after,) = problem.backward(w, dual[None], size)
            return jnp.stack([x + w - 2 * v - size * problem.descent(x), v - x, dual - after])

        def solve(matvec: Callable[[Array], Array], b: Array) -> Array:
            """The same two half steps, which converge for the transposed system too."""

            def step(z: Array) -> Array:
                z = z.at[0].add(resolve(fixed.obs, spectrum, (b - matvec(z))[0], final, steps))
                return z.at[1:].add((b - matvec(z))[1:])

            return iterate(step, jnp.zeros_like(b), stop, lambda z: z[0])[0]

        _, w, dual = implicit(defect, state.point, solve)
        return problem.backward(w, dual[None], size)[0], status

    def step_size(self, problem: Problem) -> Array:
        """The step of its proximal maps, in the end."""
        if self.step is not None:
            return jnp.asarray(self.step)
        return STEP * brightness(problem.obs, dirty_image(problem.obs))


def resolve(obs: Observation, spectrum: Array, b: Array, size: Array, steps: int) -> Array:
    """(1 + size normal)^-1 b, roughly, for `steps` calls of the operator."""
    matvec = lambda x: x + size * obs.normal(x)
    precondition = lambda x: filter_image(x, 1 / (1 + size * spectrum))
    return conjugate_gradient_steps(matvec, b, precondition, steps)
