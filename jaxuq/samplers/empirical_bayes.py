"""Choose a prior's strength by its marginal likelihood: SAPG (Vidal et al. 2020)."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import dot, vary_like
from jaxuq.core.checks import require_count
from jaxuq.core.progress import report
from jaxuq.core.protocols import Observation, Prior, dirty_image, require_real
from jaxuq.core.pytree import is_traced, pytree, replace
from jaxuq.core.status import Status
from jaxuq.priors.lines import rise
from jaxuq.priors.rough import deconvolved
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem
from jaxuq.samplers.langevin.target import Metric, Potential

STAGES = 24  # each with a new metric; the last half are averaged
REACH = 0.4  # of the factor's logarithm in one stage, within which the step stays stable
STEP = 0.6
SETTLED = 0.05  # of that logarithm, between the last two quarters


@pytree
class Tuned:
    """The prior g(factor x). For a norm, that is `factor` times the strength."""

    prior: Any
    factor: Array
    status: Status


def empirical_bayes(
    key: Array, prior: Prior, obs: Observation, steps: int = 6000, *, progress: bool = False
) -> Tuned:
    """The multiple of a prior's scale under which the data are most likely.

    For the prior g(s x) in d dimensions, ln s <- ln s + rate (1 - <s x, gradient of g at s x> / d),
    at each of `steps` states x of a Langevin chain. That is SAPG (Vidal et al. 2020).

    It approaches from the weak side, whatever the prior's own strength. Where the signal is far
    under the noise the likelihood is nearly flat, and the result is poorly determined.

    Raises:
        MethodFailed: It had not settled. Under a JAX transformation only the status says so.
    """
    require_count("steps", steps, STAGES)
    tuned = _tune(key, MAP(prior).prior, obs, steps // STAGES, progress)
    if not is_traced(tuned):
        tuned.status.ignoring_range().check()
    return tuned


@functools.partial(jax.jit, static_argnums=(3, 4))
def _tune(key: Array, prior: Any, obs: Observation, steps: int, progress: bool) -> Tuned:
    obs = lax.stop_gradient(obs)
    adapted = lax.stop_gradient(prior.adapt(obs))
    require_real(obs, "empirical_bayes")
    problem = Problem.of(obs, adapted, obs.noise)
    if problem.prior is None:
        raise ValueError("a flat prior has no strength to choose")
    # The density of g(s x) has the normaliser s^d, for any g: no chain on the prior is needed.
    dimensions = math.prod(obs.shape) - getattr(problem.prior, "flat_directions", 0)
    # A strong prior holds the chain to itself, which hides the data. So start with one that would
    # suit the data, noise and all.
    rough = deconvolved(dirty_image(problem.obs), obs.spectrum())
    rough += jax.random.normal(jax.random.fold_in(key, STAGES), obs.shape, obs.dtype)
    cost = lambda x: jnp.abs(rise(problem.prior, 0 * x, x))
    weaken = lambda _, log: log - jnp.log(cost(jnp.exp(log) * rough) / dimensions) / 2
    weak = lax.fori_loop(0, 12, weaken, vary_like(jnp.zeros((), obs.dtype), rough))
    start = MAP(adapted.rescale(jnp.exp(weak)), max_steps=200)(obs)

    def stage(carry: tuple[Array, ...], index: Array) -> tuple[tuple[Array, ...], Array]:
        x, white, anchor = carry
        potential = Potential.of(replace(problem, prior=problem.prior.rescale(jnp.exp(anchor))))
        metric = Metric.of(potential, precondition=True)
        rate = 20 / steps * jnp.maximum(index + 1 - STAGES / 3, 1) ** -0.8

        def step(carry: Any, key: Array) -> tuple[Any, Array]:
            x, before, shift = carry
            pull = jnp.exp(shift) * potential.prior_gradient(jnp.exp(shift) * x)
            shift = jnp.clip(shift + rate * (1 - dot(x, pull) / dimensions), -REACH, REACH)
            # Each noise serves two steps (Leimkuhler and Matthews 2013). That removes the Euler
            # step's excess variance, which would weaken the prior by tens of per cent.
            white = jax.random.normal(key, x.shape, x.dtype)
            kick = jnp.sqrt(STEP / 2) * metric.power(0.5)(white + before)
            return (x + STEP * metric(problem.descent(x) - pull) + kick, white, shift), shift

        keys = jax.random.split(jax.random.fold_in(key, index), steps)
        (x, white, shift), shifts = lax.scan(step, (x, white, 0 * anchor), keys)
        if progress:
            report("empirical Bayes", index + 1, STAGES)
        return (x, white, anchor + shift), anchor + shifts.mean()

    first = start.image / obs.noise, jnp.zeros_like(start.image), weak
    logs = lax.scan(stage, vary_like(first, problem, key), jnp.arange(STAGES))[1]
    third, fourth = logs.reshape(4, -1).mean(axis=1)[2:]
    factor = jnp.exp((third + fourth) / 2)
    status = replace(start.status, step_limit=jnp.abs(fourth - third) > SETTLED) | Status.of(factor)
    return Tuned(adapted.rescale(factor), factor, status)
