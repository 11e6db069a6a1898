"""Fourier samples on the image's own grid."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.operators.masks import read_mask, scatter


@pytree
class MaskedFourier:
    """The orthonormal, unshifted FFT of the image at the true entries of `mask`, in C order."""

    index: Array
    shape: tuple[int, ...] = static()

    def __init__(self, mask: Any) -> None:
        index, shape = read_mask(mask, "MaskedFourier")
        assign(self, index=index, shape=shape)

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return jnp.fft.fftn(x, norm="ortho").ravel()[self.index]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        return jnp.fft.ifftn(scatter(y, self.index, self.shape), norm="ortho").real

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight) / math.prod(self.shape)

    def point_spread(self, weight: Array) -> Array:
        return self.adjoint(weight) / math.sqrt(math.prod(self.shape))

    def precise(self) -> MaskedFourier:
        return self
