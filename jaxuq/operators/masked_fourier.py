"""Fourier samples on the image's own grid."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import as_shape, require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, static


@pytree
class MaskedFourier:
    """The orthonormal, unshifted FFT of the image at the true entries of `mask`, in C order."""

    index: Array
    shape: tuple[int, ...] = static()

    def __init__(self, mask: Any) -> None:
        if is_traced(mask):
            raise ValueError("the mask sets the data's size: build MaskedFourier outside jit")
        mask = np.asarray(mask)
        if not np.isin(mask, (0, 1)).all():
            raise ValueError("the mask must hold only True and False; pass weights to Measurements")
        if not mask.any():
            raise ValueError("the mask selects nothing")
        assign(self, index=jax.device_put(np.flatnonzero(mask)), shape=as_shape(mask.shape))

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return jnp.fft.fftn(x, norm="ortho").ravel()[self.index]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the data", y, self.index.shape)
        grid = jnp.zeros(math.prod(self.shape), y.dtype).at[self.index].set(y, unique_indices=True)
        return jnp.fft.ifftn(grid.reshape(self.shape), norm="ortho").real

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight) / math.prod(self.shape)

    def point_spread(self, weight: Array) -> Array:
        return self.adjoint(weight) / math.sqrt(math.prod(self.shape))

    def precise(self) -> "MaskedFourier":
        return self
