"""The non-uniform FFT in plain JAX, for platforms that jax-finufft lacks.

It interpolates from a twice oversampled grid with the "exponential of semicircle" kernel of
Barnett, Magland and af Klinteberg (2019). Leading axes of the values are batches.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.fft import next_fast_len

from jaxuq.core.arrays import vary_like


class Gridder:
    """Sums of x[n] exp(-i k.(n - shape // 2)), over the pixels n or over the points k."""

    def __init__(self, points: Array, shape: tuple[int, ...], eps: float) -> None:
        self.shape = shape
        self.width = min(math.ceil(-math.log10(eps)) + 2, 16)
        self.grid = tuple(next_fast_len(2 * max(n, self.width)) for n in shape)
        self.axes = tuple(range(-len(shape), 0))
        position = points * (np.array(self.grid) / (2 * np.pi)).astype(points.dtype)
        first = jnp.ceil(position - self.width / 2)
        self.first, self.distance = first.astype(jnp.int32), first - position

    def to_points(self, image: Array) -> Array:
        padding = [(0, 0)] * (image.ndim - len(self.shape))
        padding += [(0, g - n) for g, n in zip(self.grid, self.shape, strict=True)]
        padded = jnp.pad(image * self._correction().astype(image.real.dtype), padding)
        padded = jnp.roll(padded, [-(n // 2) for n in self.shape], self.axes)
        grid = jnp.fft.fftn(padded, axes=self.axes).reshape(*image.shape[: self.axes[0]], -1)

        def gather(row: Array, values: Array) -> Array:
            index, weight = self._row(row)
            return values + jnp.sum(grid[..., index] * weight, axis=-1)

        empty = jnp.zeros((*grid.shape[:-1], len(self.first)), grid.dtype)
        return lax.fori_loop(0, self._rows, gather, vary_like(empty, image))

    def to_image(self, values: Array) -> Array:
        def scatter(row: Array, grid: Array) -> Array:
            index, weight = self._row(row)
            # Accelerators add real numbers atomically, but not complex ones.
            return grid.at[..., index].add(parts[..., None] * weight)

        parts = jnp.stack([values.real, values.imag])
        empty = jnp.zeros((*parts.shape[:-1], math.prod(self.grid)), parts.dtype)
        grid = lax.complex(*lax.fori_loop(0, self._rows, scatter, vary_like(empty, values)))
        padded = jnp.fft.fftn(grid.reshape(*values.shape[:-1], *self.grid), axes=self.axes)
        padded = jnp.roll(padded, [n // 2 for n in self.shape], self.axes)
        return padded[(..., *map(slice, self.shape))] * self._correction().astype(parts.dtype)

    @property
    def _rows(self) -> int:
        return self.width ** (len(self.shape) - 1)

    def _row(self, row: Array) -> tuple[Array, Array]:
        """Grid indices and weights of one row of each point's footprint, to keep memory small."""
        leading = jnp.unravel_index(row, (self.width,) * (len(self.shape) - 1))
        index, weight = jnp.zeros((), jnp.int32), jnp.ones((), self.distance.dtype)
        for axis, offset in enumerate([*leading, jnp.arange(self.width)]):
            index = index * self.grid[axis] + (self.first[:, axis, None] + offset) % self.grid[axis]
            weight = weight * self._kernel(self.distance[:, axis, None] + offset)
        return index, weight

    def _kernel(self, distance: Array) -> Array:
        semicircle = jnp.sqrt(jnp.maximum(1 - (2 * distance / self.width) ** 2, 0))
        return jnp.exp(2.3 * self.width * (semicircle - 1))

    def _correction(self) -> Array:
        """One over the kernel's Fourier transform at each pixel, by Gaussian quadrature."""
        nodes, weights = np.array(np.polynomial.legendre.leggauss(64)) * self.width / 2
        samples = weights * self._kernel(jnp.asarray(nodes))
        factors = []
        for n, g in zip(self.shape, self.grid, strict=True):
            waves = np.cos(2 * np.pi / g * np.outer(np.arange(n) - n // 2, nodes))
            factors.append(1 / jnp.sum(waves * samples, axis=1))
        return functools.reduce(jnp.multiply, jnp.meshgrid(*factors, indexing="ij", sparse=True))
