"""What every simulated source is made of: random settings, Gaussian blobs and turbulence."""

from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Log(NamedTuple):
    """A range to sample uniformly in the logarithm."""

    low: float
    high: float


def choose(uniform: Array, **ranges: tuple[float, float]) -> SimpleNamespace:
    """Spread the leading entries of `uniform` over named ranges.

    One vector operation for all of them: XLA would compile a kernel for each scalar draw.
    """
    is_log = np.array([isinstance(ends, Log) for ends in ranges.values()])
    low, high = np.array(
        [np.log(ends) if isinstance(ends, Log) else ends for ends in ranges.values()], np.float32
    ).T
    values = low + (high - low) * uniform[: len(ranges)]
    values = jnp.where(is_log, jnp.exp(values), values)
    return SimpleNamespace(**dict(zip(ranges, values, strict=True)))


class Blobs(NamedTuple):
    """Round Gaussians. Close together they draw curves of any shape and width."""

    x: Array
    y: Array
    width: Array
    flux: Array


def render(blobs: Blobs, shape: tuple[int, ...]) -> Array:
    """Sum blobs given in pixels. They are separable, so that is one matrix product."""

    def profiles(size: int, center: Array) -> Array:
        offset = jnp.arange(size, dtype=jnp.float32)[:, None] - center
        return jnp.exp(-0.5 * (offset / blobs.width) ** 2)

    rows, cols = profiles(shape[0], blobs.y), profiles(shape[1], blobs.x)
    return jnp.matmul(rows * (blobs.flux / blobs.width**2), cols.T, precision="highest")


class Turbulence(NamedTuple):
    """Four independent Gaussian random fields of unit variance."""

    warp_x: Array
    warp_y: Array
    clouds: Array
    veins: Array


def turbulence(noise: Array, size: Array, resolution: Array, slope: Array) -> Turbulence:
    """Filter white `noise` (4, rows, cols) to power laws between two scales, in pixels."""
    rows, cols = (np.fft.fftfreq(n).astype(np.float32) ** 2 for n in noise.shape[1:])
    k2 = jnp.add(rows[:, None], cols)
    slopes = jnp.stack([4.8, slope])[:, None, None]
    power = -slopes / 2 * jnp.log1p(k2 * (2 * size) ** 2) - k2 * (2 * np.pi * resolution) ** 2
    amplitude = jnp.where(k2 > 0, jnp.exp(power / 2), 0)
    amplitude /= jnp.sqrt(jnp.sum(amplitude**2, axis=(1, 2), keepdims=True))
    # The real and imaginary parts of each transform are independent fields.
    fields = jnp.fft.fft2(amplitude * jax.lax.complex(noise[:2], noise[2:]))
    return Turbulence(fields[0].real, fields[0].imag, fields[1].real, fields[1].imag)


def unit_peak(image: Array) -> Array:
    """`image` over its maximum; an empty image stays empty."""
    return image / jnp.maximum(image.max(), 1e-30)
