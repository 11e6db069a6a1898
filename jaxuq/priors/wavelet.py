"""Sparsity in an orthonormal wavelet basis."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import divide, frequencies, squared
from jaxuq.core.checks import require_count, require_positive
from jaxuq.core.protocols import Lines, Observation
from jaxuq.core.pytree import pytree, replace, static
from jaxuq.priors.daubechies import compose, decompose
from jaxuq.priors.wavelet_lines import wavelet_lines

THRESHOLD = 1.0  # the automatic strength, in SDs of the noise that reaches a level
LEAST_SENSITIVITY = 0.1
MAX_ORDER = 20


@pytree
class WaveletPrior:
    """g(x) = strength sum |coefficients|, in orthonormal Daubechies wavelets at any image size.

    `order` is the number of vanishing moments (Daubechies 1988): 8 is db8 and 1 is Haar. `strength`
    is a number, or one for each level, finest first, and one for the smooth coefficients. By
    default each follows the noise that reaches its level.
    """

    strength: Any = None
    order: int = static(default=8)
    levels: int = static(default=4)
    is_convex: ClassVar[bool] = True
    is_proper: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive(strength=self.strength)
        require_count("levels", self.levels)
        require_count("order", self.order)
        if np.shape(self.strength) not in ((), (self.levels + 1,)):
            raise ValueError(f"give one strength, or {self.levels + 1} for {self.levels} levels")
        if self.order > MAX_ORDER:
            raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {self.order}")

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    @jax.jit
    def terms(self, x: Array) -> Array:
        bands = zip(self._strengths, decompose(x, self.order, self.levels), strict=True)
        return jnp.concatenate([strength * jnp.abs(band) for strength, band in bands], axis=None)

    @jax.jit
    def prox(self, x: Array, step: ArrayLike) -> Array:
        # What thresholding takes away is small, so a bright image keeps its digits.
        bands = zip(step * self._strengths, decompose(x, self.order, self.levels), strict=True)
        return x - compose([_clip(band, limit) for limit, band in bands], self.order)

    def lines(self, x: Array) -> Lines:
        return wavelet_lines(x, self.order, self._strengths)

    def adapt(self, obs: Observation) -> WaveletPrior:
        if self.strength is not None:
            return self
        fastest = functools.reduce(jnp.maximum, map(jnp.abs, frequencies(obs.shape)))
        octave = sum(fastest <= 0.25 / 2**level for level in range(self.levels))
        bands = jnp.ravel(octave) == jnp.arange(self.levels + 1)[:, None]
        seen = divide(jnp.sum(bands * obs.spectrum().ravel(), axis=1), bands.sum(axis=1))
        return replace(self, strength=THRESHOLD * jnp.sqrt(LEAST_SENSITIVITY + seen) / obs.noise)

    def rescale(self, s: ArrayLike) -> WaveletPrior:
        return self if self.strength is None else replace(self, strength=self._strengths * s)

    @property
    def _strengths(self) -> Array:
        if self.strength is None:
            raise ValueError("the prior has no strength yet: give one, or call adapt(obs)")
        return jnp.broadcast_to(jnp.asarray(self.strength), self.levels + 1)


def _clip(band: Array, limit: Array) -> Array:
    if not jnp.iscomplexobj(band):
        return jnp.clip(band, -limit, limit)
    return band * lax.rsqrt(jnp.maximum(squared(band / limit), 1))
