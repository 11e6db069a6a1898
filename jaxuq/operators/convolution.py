"""The normal operator of a Fourier instrument: convolution with its point spread function."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import filter_image
from jaxuq.core.pytree import pytree, static
from jaxuq.core.slabs import filter_slabs, slab_count


@pytree
class Convolution:
    """Convolution with a symmetric kernel: periodic, or of an image that is zero outside.

    The second usually takes an FFT padded to twice the size. Here it is the mean of unpadded ones
    whose frequencies are moved by +1/4 and -1/4 of a bin, as what they wrap around cancels. For a
    real image half of those are conjugates of the rest, and nothing is padded or transposed.
    """

    response: Array  # the kernel's FFT: one if periodic, else one for each way to move the bins
    shape: tuple[int, ...] = static()

    @classmethod
    @functools.partial(jax.jit, static_argnums=(0, 2))
    def of(cls, kernel: Array, shape: tuple[int, ...]) -> "Convolution":
        """`kernel` has lag 0 first. It has the image's shape if periodic, else twice it or more."""
        if kernel.shape == shape:
            return cls(jnp.fft.fftn(kernel).real, shape)
        period = tuple(n // 2 for n in kernel.shape)
        folded = kernel[None]
        for axis, (n, signs) in enumerate(zip(period, _signs(len(shape)).T, strict=True), 1):
            ahead, behind = jnp.split(jnp.moveaxis(folded, axis, -1), 2, axis=-1)
            turn = (1j * signs).astype(np.complex64).reshape(-1, *[1] * len(shape))
            folded = jnp.moveaxis(ahead + turn * behind * (np.arange(n) > 0), -1, axis)
        spectra = jnp.fft.fftn(folded * _ramps(period, kernel.dtype), axes=range(1, folded.ndim))
        return cls(spectra.real / len(spectra), shape)

    @jax.jit
    def __call__(self, x: Array) -> Array:
        if self.response.ndim == x.ndim:
            return filter_image(x, self.response)
        period, axes = self.response.shape[1:], range(1, x.ndim + 1)
        x = jnp.pad(x, [(0, p - n) for p, n in zip(period, self.shape, strict=True)])
        ramps = _ramps(period, self.response.dtype)
        if slab_count() > 1:
            images = filter_slabs(_scale(ramps, x), self.response)
        else:
            spectra = jnp.fft.fftn(_scale(ramps, x), axes=axes)
            images = jnp.fft.ifftn(_scale(spectra, self.response), axes=axes)
        total = functools.reduce(jnp.add, images.real * ramps.real + images.imag * ramps.imag)
        return total[tuple(map(slice, self.shape))]


def _signs(dimensions: int) -> np.ndarray:
    return np.array([(*signs, 1) for signs in itertools.product((1, -1), repeat=dimensions - 1)])


def _ramps(period: tuple[int, ...], dtype: np.dtype) -> Array:
    """The phase ramps that move the frequencies by a quarter of a bin along each axis."""
    ramps = []
    for pixel, n, signs in zip(
        np.indices(period, sparse=True), period, _signs(len(period)).T, strict=True
    ):
        ramp = np.exp(-0.5j * np.pi / n * np.multiply.outer(signs, pixel))
        ramps.append(ramp.astype(np.result_type(dtype, np.complex64)))
    # The barrier keeps XLA from storing the product as an image-sized constant.
    return functools.reduce(jnp.multiply, lax.optimization_barrier(ramps))


def _scale(values: Array, factor: Array) -> Array:
    """Complex times real, in two multiplications rather than four."""
    return lax.complex(values.real * factor, values.imag * factor)


def circulant_spectrum(kernel: Array, shape: tuple[int, ...]) -> Array:
    """Eigenvalues of the periodic convolution on `shape` nearest to that by `kernel`.

    Each lag counts by how many pairs of pixels have it (T. Chan 1988).
    """
    for axis, n in enumerate(shape):
        kernel = jnp.moveaxis(kernel, axis, -1)
        share = (np.arange(n) / n).astype(kernel.dtype)
        kernel = jnp.moveaxis((1 - share) * kernel[..., :n] + share * kernel[..., -n:], -1, axis)
    return jnp.maximum(jnp.fft.fftn(kernel).real, 0)
