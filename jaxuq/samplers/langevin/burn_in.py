"""Run chains until they forget their start, and learn their step size and thinning on the way."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import dot, squared, total, vary_like
from jaxuq.core.progress import report
from jaxuq.samplers.langevin.kernels import Kernel

FIRST = 16  # steps in the first window
CORRELATION = 0.2  # between states that count as nearly independent
DRIFT = 1.5
FEW_CHAINS = 16


class Warm(NamedTuple):
    states: Array  # of each chain
    step: Array
    variance: Array  # of each pixel between chains, lately
    done: Array  # steps
    thinning: Array
    is_settled: Array


def advance(index: Any, states: Array, kernel: Kernel, key: Array, step: Array) -> Any:
    """One step of every chain, and their acceptances."""
    keys = jax.random.split(jax.random.fold_in(key, index), len(states))
    return jax.vmap(kernel, (0, 0, None))(keys, states, step)


def burn_in(
    key: Array, kernel: Kernel, states: Array, step: Any, least: Any, limit: int, progress: bool
) -> Warm:
    """Double the run until its second half leaves no trace of the first, or has `limit` steps.

    Correlation is taken over pixels and chains, so one window measures it. The thinning is the
    first lag at which it is low. A `step` of None is tuned.
    """

    def one(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        states, size, variance = carry
        states, acceptance = advance(index, states, kernel, key, size)
        if step is not None:
            return states, size, variance
        rate = jnp.minimum(8 / (index + 1), 0.5)
        variance += rate * (_variance(states[:, 0]) - variance)
        # A step's bias goes as 1 / variance, so the harmonic mean lets the narrow pixels decide.
        typical = 1 / jnp.mean((2 if jnp.iscomplexobj(states) else 1) / variance)
        return states, kernel.retune(size, rate, typical, acceptance.mean()), variance

    def window(warm: Warm) -> Warm:
        length = jnp.clip(warm.done, min(FIRST, limit), limit)
        if progress:
            report("burn-in", warm.done, warm.done + length + 1)

        def watch(lag: Array, carry: Any) -> Any:
            now, thinning = one(warm.done + lag, carry[0]), carry[1]
            is_forgotten = _correlation(warm.states[:, 0], now[0][:, 0]) <= CORRELATION
            return now, jnp.where(is_forgotten, jnp.minimum(thinning, lag + 1), thinning)

        start = warm[:3], length + 1
        (states, size, variance), thinning = lax.fori_loop(0, length, watch, start)
        is_settled = (thinning <= length) & (_drift(warm.states[:, 0], states[:, 0]) <= DRIFT)
        thinning = jnp.minimum(thinning, length)
        return Warm(states, size, variance, warm.done + length, thinning, is_settled)

    def unfinished(warm: Warm) -> Array:
        is_hopeless = (warm.done >= 2 * limit) | ~jnp.isfinite(warm.states).all()
        return (warm.done < least) | ~(warm.is_settled | is_hopeless)

    size = jnp.asarray(kernel.accuracy if step is None else step, states.real.dtype)
    variance = states[:, 0].var(axis=0)
    first = Warm(states, size, variance, jnp.int32(0), jnp.int32(0), jnp.bool_(False))
    warm = lax.while_loop(unfinished, window, vary_like(first, kernel, key))
    if progress:
        report("burn-in", warm.done, warm.done)
    return warm


def _mean(chains: Array) -> Array:
    return total(chains) / len(chains) if len(chains) <= FEW_CHAINS else chains.mean(axis=0)


def _variance(chains: Array) -> Array:
    return _mean(squared(chains - _mean(chains))) * (len(chains) / (len(chains) - 1))


def _correlation(before: Array, after: Array) -> Array:
    """Of the chains' differences from their mean."""
    a, b = before - _mean(before), after - _mean(after)
    return dot(a, b) / jnp.sqrt(dot(a, a)) / jnp.sqrt(dot(b, b))


def _drift(before: Array, after: Array) -> Array:
    """How far the chains' mean moved, squared, over what chance would give."""
    move = _mean(after) - _mean(before)
    return len(after) * dot(move, move) / (_variance(before) + _variance(after)).sum()
