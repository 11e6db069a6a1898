"""The normal operator of a Fourier instrument: convolution with its point spread function."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.pytree import pytree, static


@pytree
class Convolution:
    """Convolution of an image, padded with zeros, with a symmetric kernel on a periodic grid."""

    response: Array  # the kernel's real FFT, with its axes reversed as `__call__` needs it
    shape: tuple[int, ...] = static()
    grid: tuple[int, ...] = static()

    @classmethod
    def of(cls, kernel: Array, shape: tuple[int, ...]) -> "Convolution":
        """`kernel` has lag 0 first."""
        return cls(jnp.fft.rfftn(kernel).real.T, shape, kernel.shape)

    @jax.jit
    def __call__(self, x: Array) -> Array:
        # One axis at a time, so that rows that are only padding are never transformed.
        spectrum = jnp.fft.rfft(x, self.grid[-1]).T
        if x.ndim > 1:
            spectrum = jnp.fft.fftn(spectrum, self.grid[-2::-1], range(1, x.ndim))
        spectrum = spectrum * self.response
        if x.ndim > 1:
            spectrum = jnp.fft.ifftn(spectrum, axes=range(1, x.ndim))
        rows = spectrum.T[tuple(map(slice, self.shape[:-1]))]
        return jnp.fft.irfft(rows, self.grid[-1])[..., : self.shape[-1]]

    def spectrum(self) -> Array:
        return circulant_spectrum(jnp.fft.irfftn(self.response.T, self.grid), self.shape)


def circulant_spectrum(kernel: Array, shape: tuple[int, ...]) -> Array:
    """Eigenvalues of the periodic convolution on `shape` nearest to that by `kernel`.

    Each lag counts by how many pairs of pixels have it (T. Chan 1988).
    """
    for axis, n in enumerate(shape):
        kernel = jnp.moveaxis(kernel, axis, -1)
        share = (np.arange(n) / n).astype(kernel.dtype)
        kernel = jnp.moveaxis((1 - share) * kernel[..., :n] + share * kernel[..., -n:], -1, axis)
    return jnp.maximum(jnp.fft.fftn(kernel).real, 0)
