"""Sparsity in an orthonormal wavelet basis."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree, replace, require_positive, static
from jaxuq.priors.daubechies import transform

THRESHOLD = 1.0  # the automatic strength, in units of 1 / noise
MAX_ORDER = 20


@pytree
class WaveletPrior:
    """g(x) = strength sum |detail coefficients|, in Daubechies wavelets at any image size.

    `order` 8 is db8 and 1 is Haar. The smooth coefficients of the last level are free. Without a
    `strength`, it is set from the noise.
    """

    strength: ArrayLike | None = None
    order: int = static(default=8)
    levels: int = static(default=4)

    def __post_init__(self) -> None:
        require_positive(strength=self.strength, levels=self.levels)
        if not 1 <= self.order <= MAX_ORDER:
            raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {self.order}")

    @jax.jit
    def potential(self, x: Array) -> Array:
        total = jnp.zeros((), x.dtype)
        for _ in range(self.levels):
            coefficients = transform(x, self.order)
            total += jnp.where(_is_smooth(x.shape), 0, jnp.abs(coefficients)).sum()
            x = _smooth_part(coefficients)
        return self._strength * total

    @jax.jit
    def prox(self, x: Array, step: ArrayLike) -> Array:
        threshold = step * self._strength

        def excess(x: Array, levels: int) -> Array:
            """What thresholding takes away. It is small, so a bright image keeps its digits."""
            coefficients = transform(x, self.order)
            coarse = 0 if levels == 1 else excess(_smooth_part(coefficients), levels - 1)
            clipped = jnp.clip(coefficients, -threshold, threshold)
            merged = jnp.where(_is_smooth(x.shape), _spread(coarse, x.shape), clipped)
            return transform(merged, self.order, inverse=True)

        return x - excess(x, self.levels)

    def adapt(self, obs: Observation) -> "WaveletPrior":
        return replace(self, strength=THRESHOLD / obs.noise) if self.strength is None else self

    def rescale(self, s: ArrayLike) -> "WaveletPrior":
        return self if self.strength is None else replace(self, strength=self.strength * s)

    @property
    def _strength(self) -> ArrayLike:
        if self.strength is None:
            raise ValueError("the prior has no strength yet: give one, or call adapt(obs)")
        return self.strength


def _is_smooth(shape: tuple[int, ...]) -> Array:
    return functools.reduce(jnp.logical_and, [i % 2 == 0 for i in jnp.indices(shape, sparse=True)])


def _smooth_part(coefficients: Array) -> Array:
    return jax.lax.slice(
        coefficients, (0,) * coefficients.ndim, coefficients.shape, (2,) * coefficients.ndim
    )


def _spread(coarse: Array | int, shape: tuple[int, ...]) -> Array | int:
    """Put smooth coefficients back at the even places."""
    if isinstance(coarse, int):
        return coarse
    for axis in range(len(shape)):
        coarse = jnp.repeat(coarse, 2, axis)
    return coarse[tuple(map(slice, shape))]
