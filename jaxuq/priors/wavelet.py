"""Sparsity in an orthonormal wavelet basis."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, frequencies
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree, replace, require_positive, static
from jaxuq.priors.daubechies import transform

THRESHOLD = 1.0  # the automatic strength, in SDs of the noise that reaches a level
LEAST_SENSITIVITY = 0.1
MAX_ORDER = 20


@pytree
class WaveletPrior:
    """g(x) = strength sum |coefficients|, in orthonormal Daubechies wavelets at any image size.

    `order` 8 is db8 and 1 is Haar. `strength` is a number, or one for each level, finest first, and
    one for the smooth coefficients. By default each follows the noise that reaches its level.
    """

    strength: Any = None
    order: int = static(default=8)
    levels: int = static(default=4)

    def __post_init__(self) -> None:
        require_positive(strength=self.strength, levels=self.levels)
        if np.shape(self.strength) not in ((), (self.levels + 1,)):
            raise ValueError(f"give one strength, or {self.levels + 1} for {self.levels} levels")
        if not 1 <= self.order <= MAX_ORDER:
            raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {self.order}")

    @jax.jit
    def potential(self, x: Array) -> Array:
        sums = []
        for _ in range(self.levels):
            coefficients = transform(x, self.order)
            sums.append(jnp.where(_is_smooth(x.shape), 0, jnp.abs(coefficients)).sum())
            x = _smooth_part(coefficients)
        return jnp.sum(self._strengths * jnp.stack([*sums, jnp.abs(x).sum()]))

    @jax.jit
    def prox(self, x: Array, step: ArrayLike) -> Array:
        thresholds = step * self._strengths

        def excess(x: Array, level: int) -> Array:
            """What thresholding takes away. It is small, so a bright image keeps its digits."""
            if level == self.levels:
                return jnp.clip(x, -thresholds[level], thresholds[level])
            coefficients = transform(x, self.order)
            coarse = _spread(excess(_smooth_part(coefficients), level + 1), x.shape)
            details = jnp.clip(coefficients, -thresholds[level], thresholds[level])
            merged = jnp.where(_is_smooth(x.shape), coarse, details)
            return transform(merged, self.order, inverse=True)

        return x - excess(x, 0)

    def adapt(self, obs: Observation) -> "WaveletPrior":
        if self.strength is not None:
            return self
        fastest = functools.reduce(jnp.maximum, map(jnp.abs, frequencies(obs.shape)))
        octave = sum(fastest <= 0.25 / 2**level for level in range(self.levels))
        bands = jnp.ravel(octave) == jnp.arange(self.levels + 1)[:, None]
        seen = divide(jnp.sum(bands * obs.spectrum().ravel(), axis=1), bands.sum(axis=1))
        return replace(self, strength=THRESHOLD * jnp.sqrt(LEAST_SENSITIVITY + seen) / obs.noise)

    def rescale(self, s: ArrayLike) -> "WaveletPrior":
        return self if self.strength is None else replace(self, strength=self._strengths * s)

    @property
    def _strengths(self) -> Array:
        if self.strength is None:
            raise ValueError("the prior has no strength yet: give one, or call adapt(obs)")
        return jnp.broadcast_to(jnp.asarray(self.strength), self.levels + 1)


def _is_smooth(shape: tuple[int, ...]) -> Array:
    return functools.reduce(jnp.logical_and, [i % 2 == 0 for i in jnp.indices(shape, sparse=True)])


def _smooth_part(coefficients: Array) -> Array:
    return jax.lax.slice(
        coefficients, (0,) * coefficients.ndim, coefficients.shape, (2,) * coefficients.ndim
    )


def _spread(coarse: Array, shape: tuple[int, ...]) -> Array:
    """Put smooth coefficients back at the even places."""
    for axis in range(len(shape)):
        coarse = jnp.repeat(coarse, 2, axis)
    return coarse[tuple(map(slice, shape))]
