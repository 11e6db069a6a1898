"""One step of each Langevin method. Step sizes are in units of 1 / L, the metric's own."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import dot
from jaxuq.core.loop import repeat_counted
from jaxuq.core.protocols import is_linear
from jaxuq.core.pytree import pytree, static
from jaxuq.priors.lines import rise
from jaxuq.samplers.langevin.target import Metric, Potential

DAMPING = 0.05  # SK-ROCK's eta
LEAST_STAGES = 3  # with two, a mode's variance would be 9% short at the step we aim for
ACCEPTANCE = 0.5


@pytree
class Kernel:
    """A state is a stack of images, of which the first is the chain's."""

    potential: Potential
    metric: Metric
    # The step, in units of a typical pixel's variance, at which that variance is 5% out or less.
    accuracy: ClassVar[float]

    def start(self, x: Array) -> Array:
        return x[None]

    def near(self, key: Array, x: Array) -> Array:
        """A state close to x. A mode is not typical, and a Metropolis chain can stick there."""
        x += self.metric.noise(key, x)
        return self.start(jnp.abs(x) if self.potential.problem.positive else x)

    def __call__(self, key: Array, state: Array, step: Array) -> tuple[Array, Array]:
        """The next state, and the chance with which it was accepted."""
        raise NotImplementedError

    @property
    def longest(self) -> float:
        return 1.0

    def retune(self, step: Array, rate: Array, variance: Array, acceptance: Array) -> Array:
        """A step nearer to the longest that is accurate for pixels of this variance."""
        goal = self.accuracy * variance / self.metric.response.mean()
        goal = jnp.clip(goal, min(self.accuracy, self.longest), self.longest)
        return step * (goal / step) ** rate


@pytree
class Euler(Kernel):
    """x <- x - h M gradient + sqrt(2 h M) Z."""

    accuracy: ClassVar[float] = 0.1

    def __call__(self, key: Array, state: Array, step: Array) -> tuple[Array, Array]:
        drift = self.metric(self.potential.gradient(state[0]))
        kick = jnp.sqrt(2 * step) * self.metric.noise(key, drift)
        return state - step * drift + kick, jnp.ones(())


@pytree
class Chebyshev(Kernel):
    """SK-ROCK (Pereyra, Vargas Mieles and Zygalakis 2020).

    It takes `stages` gradients, or unless `exactly` is set, the fewest that keep the step stable.
    """

    stages: int = static()
    exactly: bool = static()
    accuracy: ClassVar[float] = 0.7

    @property
    def longest(self) -> float:
        return stable_step(self.stages)

    def __call__(self, key: Array, state: Array, step: Array) -> tuple[Array, Array]:
        needed = jnp.ceil(jnp.sqrt((step + 1.5) / (2 - 4 * DAMPING / 3)) + 0.5)
        s = jnp.clip(needed, self.stages if self.exactly else LEAST_STAGES, self.stages)
        s = jax.lax.stop_gradient(s)
        # T_j(w0) = cosh(j angle), which float32 can hold though w0 is so near to 1.
        angle = 2 * jnp.arcsinh(jnp.sqrt(DAMPING / 2) / s)
        w0, w1 = jnp.cosh(angle), jnp.sinh(angle) / (s * jnp.tanh(s * angle))
        x = state[0]
        kick = s * w1 * jnp.sqrt(2 * step) * self.metric.noise(key, x)
        given = self, x, kick, w0, w1 * step, angle
        moves = repeat_counted(_stage, (0 * x, 0 * x), s.astype(int), self.stages, *given)
        return state + moves[0], jnp.ones(())


def stable_step(stages: int) -> float:
    return (stages - 0.5) ** 2 * (2 - 4 * DAMPING / 3) - 1.5


def _stage(j: Array, moves: tuple[Array, Array], *given: Any) -> tuple[Array, Array]:
    """K_(j+1) - x and K_j - x. The first stage has the noise."""
    (kernel, x, kick, w0, length, angle), (last, before) = given, moves
    ratio = jnp.where(j == 0, 1, 2) * jnp.cosh(j * angle) / jnp.cosh((j + 1) * angle)
    kick = jnp.where(j == 0, kick, 0)
    drift = kernel.metric(kernel.potential.gradient(x + last + kick / 2))
    return ratio * (kick - length * drift + w0 * last) + (1 - w0 * ratio) * before, last


@pytree
class Metropolis(Kernel):
    """An Euler step as the proposal, and a test against the potential with its kinks.

    Under positivity the proposal is reflected at zero, which needs a constant metric.
    """

    accuracy: ClassVar[float] = 0.1

    def start(self, x: Array) -> Array:
        descent = self.potential.problem.descent(x)
        return jnp.stack([x, descent, self.metric(descent - self.potential.prior_gradient(x))])

    def __call__(self, key: Array, state: Array, step: Array) -> tuple[Array, Array]:
        (noise_key, test_key), problem = jax.random.split(key), self.potential.problem
        x, descent, drift = state
        y = x + step * drift + jnp.sqrt(2 * step) * self.metric.noise(noise_key, x)
        proposal = self.start(y := jnp.abs(y) if problem.positive else y)
        if is_linear(problem.obs):  # the mean of a quadratic's two slopes gives its change exactly
            fall = dot(y - x, descent + proposal[1]) / 2
        else:  # Simpson's rule keeps the digits that a difference of chi-squared would lose
            fall = dot(y - x, descent + 4 * problem.descent((x + y) / 2) + proposal[1]) / 6
        fall -= rise(problem.prior, x, y)
        odds = self._log_density(proposal, x, step) - self._log_density(state, y, step)
        chance = jnp.nan_to_num(jnp.exp(jnp.minimum(fall + odds.sum(), 0)))
        return jnp.where(jax.random.uniform(test_key) < chance, proposal, state), chance

    def retune(self, step: Array, rate: Array, variance: Array, acceptance: Array) -> Array:
        return step * jnp.exp(4 * rate * (acceptance - ACCEPTANCE))

    def _log_density(self, state: Array, to: Array, step: Array) -> Array:
        """Terms that sum to that of the proposal, but for a constant."""
        mean = state[0] + step * state[2]
        terms = -((to - mean).conj() * self.metric.power(-1)(to - mean)).real / (4 * step)
        if not self.potential.problem.positive:
            return terms
        return terms + jax.nn.softplus(-to * mean / (step * self.metric.response))
