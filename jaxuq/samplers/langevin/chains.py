"""What all Langevin samplers share: their settings, and the loop that records their chains."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import root, vary_like
from jaxuq.core.checks import require_count, require_positive, require_probability
from jaxuq.core.loop import repeat_counted
from jaxuq.core.progress import report
from jaxuq.core.protocols import Observation, require_real
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.core.results import Estimate
from jaxuq.core.status import Status
from jaxuq.samplers.langevin.burn_in import advance, burn_in
from jaxuq.samplers.langevin.kernels import Kernel
from jaxuq.samplers.moments import Chains, Histogram, Moments

LEAST_BURN_IN = 64
LEAST_PIXELS = 64  # with fewer, a correlation is too noisy to end the burn-in early


@pytree
class Langevin:
    """A Sampler that runs `chains` side by side from the MAP image. `MYULA` lists its options."""

    step: Any
    draws: int = static()
    chains: int = static()
    stride: int = static()
    thinning: int | None = static()
    max_thinning: int = static()
    precondition: bool = static()
    quantiles: tuple[float, ...] = static()
    progress: bool = static()

    def __init__(
        self,
        draws: int,
        *,
        chains: int = 4,
        stride: int = 1,
        step: float | None = None,
        thinning: int | None = None,
        max_thinning: int = 4096,
        precondition: bool = True,
        quantiles: Sequence[float] = (),
        progress: bool = False,
    ) -> None:
        for name, count in {"draws": draws, "stride": stride, "max_thinning": max_thinning}.items():
            require_count(name, count)
        require_count("chains", chains, 2)
        require_count("thinning", 1 if thinning is None else thinning)
        require_positive(step=step)
        quantiles = np.ravel(quantiles).tolist()
        require_probability(quantiles=quantiles)
        assign(self, step=step, draws=draws, chains=chains, stride=stride, thinning=thinning)
        assign(self, max_thinning=max_thinning, precondition=precondition, progress=progress)
        assign(self, quantiles=tuple(map(float, quantiles)))
        if step is not None and not is_traced(step) and float(step) > (limit := self._step_limit()):
            raise ValueError(f"a step of {step} is not stable: the limit is {limit:.5g}")

    def _step_limit(self) -> float:
        return 2

    def _prepare(self, obs: Observation) -> tuple[Kernel, Estimate]:
        """The kernel, for which the noise is the unit, and the image to start from."""
        raise NotImplementedError

    @jax.jit
    def __call__(self, key: Array, obs: Observation) -> Chains:
        if self.quantiles:
            require_real(obs, "a quantile")
        start_key, burn_key, key = jax.random.split(key, 3)
        kernel, estimate = vary_like(self._prepare(obs))
        start, problem = estimate.image / obs.noise, kernel.potential.problem
        fixed, first = lax.stop_gradient((kernel, start))
        states = jax.vmap(fixed.near, (0, None))(jax.random.split(start_key, self.chains), first)
        least = LEAST_BURN_IN * max(1, LEAST_PIXELS // start.size)
        step = lax.stop_gradient(self.step)
        warm = burn_in(burn_key, fixed, states, step, least, self.max_thinning, self.progress)
        # Burn-in has no derivative, so the start's stands in for it.
        states = warm.states.at[:, 0].add(start - first)
        thinning = warm.thinning if self.thinning is None else self.thinning
        limit = self.max_thinning if self.thinning is None else self.thinning

        # Each half of a chain needs two records to have a variance.
        rounds = max(math.ceil(self.draws / self.chains / 2), math.ceil(2 / self.stride))

        def record(index: Array, carry: Any) -> Any:
            states, moments, histogram = carry
            given = kernel, jax.random.fold_in(key, index), warm.step
            states = repeat_counted(_advance, states, thinning, limit, *given)
            if self.progress:
                report("sampling", index + 1, 2 * rounds * self.stride)
            distances = problem.project(states[:, 0]) - start
            return states, moments.add(distances), histogram and histogram.add(distances)

        def keep(carry: Any, index: Array) -> tuple[Any, Array]:
            next_one = jax.checkpoint(lambda i, carry: record(index * self.stride + i, carry))
            carry = lax.fori_loop(0, self.stride, next_one, carry)
            return carry, problem.project(carry[0][:, 0])

        def half(carry: Any, indices: Array) -> tuple[Any, Any]:
            zero = jnp.zeros((self.chains, 2, *start.shape), start.dtype)
            empty = Moments(obs.noise, jnp.zeros((), zero.real.dtype), zero, zero.real)
            before = carry[0], vary_like(empty, carry), carry[1]
            (states, moments, histogram), images = lax.scan(keep, before, indices)
            return (states, histogram), (moments, images)

        histogram = Histogram.empty(_scale(warm.states[:, 0] - first)) if self.quantiles else None
        halves = jnp.arange(2 * rounds).reshape(2, -1)
        (_, histogram), (moments, images) = lax.scan(half, vary_like((states, histogram)), halves)
        moments, images = moments.joined(), images.reshape(-1, *start.shape)[-self.draws :]
        quantiles = None
        if histogram is not None:
            ranks = np.array(self.quantiles) * halves.size * self.stride * self.chains
            quantiles = obs.noise * problem.project(start + histogram.distances(ranks))
        center = start + moments.means[:, 0].mean(axis=0)
        status = replace(estimate.status, step_limit=False) | Status.of(images)
        status |= Status(not_mixed=~(warm.is_settled & moments.is_mixed))
        center, images = obs.noise * center, obs.noise * images
        return Chains(center, images, status, quantiles=quantiles, moments=moments)


def _advance(*arguments: Any) -> Array:
    return advance(*arguments)[0]


def _scale(distances: Array) -> Array:
    """Each pixel's, kept from zero by the typical one."""
    squares = jnp.mean(distances**2, axis=0)
    return root(squares + 0.2 * jnp.median(squares))
