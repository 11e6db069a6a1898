"""Moves that keep a prior, restricted to the images that fit the data better than a bound."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, vary_like
from jaxuq.core.pytree import pytree, static
from jaxuq.priors.lines import rise
from jaxuq.samplers.langevin.target import Metric, Potential


@pytree
class Constrained:
    """Proximal MALA that keeps its momentum and bounces off the bound, with one test at the end.

    The test uses the prior with its kinks, so it is exact. Alone, MALA needs as many steps as there
    are pixels to cross the region; this needs the root of that. The noise is the unit.
    """

    potential: Potential
    precision: Any  # of a white Gaussian that multiplies the prior
    moves: int = static()

    def misfit(self, x: Array) -> Array:
        return self.potential.problem.obs.chi2(x) / 2

    def rough_draws(self, key: Array, count: int) -> Array:
        """From a Gaussian that is narrower than the prior."""
        obs = self.potential.problem.obs
        metric = Metric(1 / (self.potential.prior.curvature(obs.shape) + self.precision))
        like = jnp.zeros(obs.shape, obs.dtype)
        draws = jax.vmap(metric.noise, (0, None))(jax.random.split(key, count), like)
        return jnp.abs(draws) if self.potential.problem.positive else draws

    def __call__(
        self, key: Array, starts: Array, others: Array, bound: Array, step: Array
    ) -> tuple[Array, Array, Array]:
        """New points, their misfits, and the share of its moves that each one made.

        The metric is the power spectrum of `others`. That of the starts would bias the moves.
        """
        spectra = jax.vmap(jnp.fft.fftn)(others - others.mean(axis=0))
        metric = Metric(jnp.mean(spectra.real**2 + spectra.imag**2, axis=0) / others[0].size)

        def walk(key: Array, x: Array) -> tuple[Array, Array, Array]:
            move = lambda x, key: self._move(key, x, metric, bound, step)
            x, accepted = lax.scan(move, x, jax.random.split(key, self.moves))
            return x, self.misfit(x), accepted.mean()

        return jax.vmap(walk)(jax.random.split(key, len(starts)), starts)

    def _move(self, key: Array, x: Array, metric: Metric, bound: Array, step: Array) -> Any:
        problem, half = self.potential.problem, metric.power(0.5)
        momentum_key, step_key, test_key = jax.random.split(key, 3)
        step *= jax.random.uniform(step_key, minval=0.5, maxval=1.5)
        is_outside = lambda x, misfit: (misfit >= bound) | (problem.project(x) != x).any()

        def leap(_: int, point: tuple[Array, Array]) -> tuple[Array, Array]:
            # Either a kick or a bounce, chosen by the place alone, so the path can be reversed.
            x, p = point[0] + step / 2 * half(point[1]), point[1]
            misfit, uphill = jax.value_and_grad(self.misfit)(x)
            outward = jnp.where(misfit >= bound, uphill, x - problem.project(x))
            pull = self.potential.prior.gradient(x) + self.precision * x
            force = half(jnp.where(bounces := is_outside(x, misfit), outward, pull))
            p -= jnp.where(bounces, divide(2 * dot(force, p), dot(force, force)), step) * force
            return x + step / 2 * half(p), p

        p = jax.random.normal(momentum_key, x.shape, x.dtype)
        y, q = lax.fori_loop(0, math.isqrt(x.size) + 2, leap, vary_like((x, p)))
        energy = (self.precision * dot(y - x, y + x) + dot(q - p, q + p)) / 2
        energy += rise(problem.prior, x, y)
        is_accepted = ~is_outside(y, self.misfit(y)) & (energy < jax.random.exponential(test_key))
        return jnp.where(is_accepted, y, x), is_accepted
