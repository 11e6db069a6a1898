"""The evidence for a prior, by proximal nested sampling (Cai, McEwen and Pereyra 2022)."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.progress import report
from jaxuq.core.protocols import Observation, Prior, require_real
from jaxuq.core.pytree import is_traced, pytree
from jaxuq.core.status import Status
from jaxuq.reconstructors.map import MAP
from jaxuq.reconstructors.problem import Problem
from jaxuq.samplers.constrained import Constrained
from jaxuq.samplers.langevin.target import Potential

WARM_UP = 30  # rounds, which turn the first points into draws from the prior
LEFT = 0.01  # the most of the evidence that the live points may still hold at the end
MAX_PIXELS = 64 * 64  # time grows as the 2.5th power of their number


@pytree
class Evidence:
    """The logarithm of the prior's mean of exp(-chi2 / 2), and its SD.

    The likelihood's own constant is left out, as it is the same for every prior.
    """

    log: Array
    sd: Array
    information: Array  # how far the posterior is from the prior, in nats
    status: Status


class _State(NamedTuple):
    points: Array
    misfits: Array  # chi2 / 2
    step: Array
    round: Array
    log: Array
    misfit: Array  # its posterior mean so far
    stuck: Array  # replacements that never moved


def evidence(
    key: Array,
    prior: Prior,
    obs: Observation,
    *,
    variance: float | None = None,
    live: int = 128,
    moves: int = 8,
    max_rounds: int = 100_000,
    progress: bool = False,
) -> Evidence:
    """How well a prior predicts the data. Of two priors, they favour that with the greater `log`.

    The evidence is the sum over discarded points of exp(-chi2 / 2) times the prior mass that each
    stands for, by proximal nested sampling (Cai, McEwen and Pereyra 2022).

    Args:
        variance: Of a white Gaussian that multiplies the prior, in the image's units squared. A
            prior that leaves some images free, as all but wavelets and Gaussians may, needs one to
            be proper. The evidence depends on it, so compare such priors with the same.
        live: Points. Each round replaces the worse half. The SD falls as their root.
        moves: Trajectories for each replacement.

    Raises:
        MethodFailed: It did not finish. Under a JAX transformation only the status says so.
    """
    require_count("live", live, 16)
    require_count("moves", moves)
    require_count("max_rounds", max_rounds)
    require_positive(variance=variance)
    require_real(obs, "nested sampling")
    if math.prod(obs.shape) > MAX_PIXELS:
        raise ValueError(f"nested sampling takes at most {MAX_PIXELS} pixels, not {obs.shape}")
    if variance is None and not getattr(MAP(prior).prior, "is_proper", False):
        raise ValueError(
            f"{type(prior).__name__} may have no finite integral, and then has no evidence: give a "
            "variance to make it proper, or declare is_proper = True on a prior of your own"
        )
    found = _run(key, prior, obs, variance, max_rounds, live // 2, moves, progress)
    if not is_traced(found):
        found.status.check()
    return found


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _run(
    key: Array,
    prior: Any,
    obs: Observation,
    variance: Any,
    max_rounds: Array,
    half: int,
    moves: int,
    progress: bool,
) -> Evidence:
    potential = Potential.of(Problem.of(obs, prior, obs.noise))
    precision = 0.0 if variance is None else (obs.noise / jnp.sqrt(variance)) ** 2
    walk = lax.stop_gradient(Constrained(potential, precision, moves))
    # The worst of n points leaves exp(-1 / n) of the prior's mass, in the mean of the logarithm.
    falls = 1 / np.arange(2 * half, half, -1)
    log_shares = np.float32(falls - falls.cumsum() + np.log(-np.expm1(-falls)))
    depth = lambda state: jnp.maximum(state.round - WARM_UP, 0) * falls.sum()

    def advance(state: _State) -> _State:
        is_warm = state.round >= WARM_UP
        # Until then the halves take turns, with no bound.
        order = jnp.where(is_warm, jnp.argsort(-state.misfits), jnp.roll(np.arange(2 * half), half))
        (dead, kept), (worst, best) = (jnp.split(a[order], 2) for a in state[:2])
        bound = jnp.where(is_warm, worst[-1], jnp.inf)
        # The bound calls for far shorter steps than the prior alone.
        step = jnp.where(state.round == WARM_UP, state.step / math.sqrt(dead[0].size), state.step)
        round_key = jax.random.fold_in(key, state.round)
        new, misfits, acceptance = walk(round_key, kept, dead, bound, step)
        log, misfit = _added(state, log_shares - depth(state) - worst, worst)
        if progress:
            report("nested sampling", state.round, state.round + 1 + rounds_left(state, log))
        return _State(
            jnp.concatenate([new, kept]),
            jnp.concatenate([misfits, best]),
            step * jnp.exp(2 * (acceptance.mean() - 0.55)),
            state.round + 1,
            jnp.where(is_warm, log, state.log),
            jnp.where(is_warm, misfit, state.misfit),
            state.stuck + is_warm * jnp.mean(acceptance == 0),
        )

    def rounds_left(state: _State, log: Array) -> Array:
        excess = -state.misfits.min() - depth(state) - log - np.log(LEFT)
        return jnp.clip(excess / falls.sum(), 0, 1e6)

    def unfinished(state: _State) -> Array:
        return (rounds_left(state, state.log) > 0) & (state.round < max_rounds)

    points = walk.rough_draws(jax.random.fold_in(key, max_rounds), 2 * half)
    zero, misfits = jnp.zeros((), obs.dtype), jax.vmap(walk.misfit)(points)
    first = _State(points, misfits, zero + 0.1, jnp.int32(0), zero - jnp.inf, zero, zero)
    state = lax.while_loop(unfinished, advance, vary_like(first, walk, key))
    if progress:
        report("nested sampling", state.round, state.round)
    log, misfit = _added(state, -np.log(2 * half) - depth(state) - state.misfits, state.misfits)
    information = jax.nn.relu(-misfit - log)
    sd = jnp.sqrt((information + falls.sum()) * np.sum(falls**2) / falls.sum())
    is_stuck = state.stuck > 0.1 * (state.round - WARM_UP)
    status = Status(step_limit=state.round >= max_rounds, not_mixed=is_stuck) | Status.of(log)
    return Evidence(log, sd, information, status)


def _added(state: _State, log_weights: Array, misfits: Array) -> tuple[Array, Array]:
    """The log evidence and the mean misfit, with these points counted."""
    logs = jnp.append(log_weights, state.log)
    return jax.nn.logsumexp(logs), jnp.sum(jax.nn.softmax(logs) * jnp.append(misfits, state.misfit))
