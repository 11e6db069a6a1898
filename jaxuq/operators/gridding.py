"""The non-uniform FFT in plain JAX, for platforms that jax-finufft lacks.

It interpolates from a twice oversampled grid with the "exponential of semicircle" kernel of
Barnett, Magland and af Klinteberg (2019). Leading axes of the values are batches.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.fft import next_fast_len

from jaxuq.core.arrays import root, vary_like

SHARPNESS = 2.3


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
            weight = weight * semicircle(self.distance[:, axis, None] + offset, self.width)
        return index, weight

    def _correction(self) -> Array:
        """One over the kernel's Fourier transform at each pixel."""
        factors = [
            1 / semicircle_transform(2 * np.pi / g * (np.arange(n) - n // 2), self.width)
            for n, g in zip(self.shape, self.grid, strict=True)
        ]
        return functools.reduce(jnp.multiply, jnp.meshgrid(*factors, indexing="ij", sparse=True))


def semicircle(distance: Array, width: int) -> Array:
    return jnp.exp(SHARPNESS * width * (root(jax.nn.relu(1 - (2 * distance / width) ** 2)) - 1))


def semicircle_transform(phase: np.ndarray, width: int) -> np.ndarray:
    """At up to pi / 2 radians a cell, by Gaussian quadrature and a polynomial through that."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    samples = width / 2 * weights * np.exp(SHARPNESS * width * (np.sqrt(1 - nodes**2) - 1))
    exact = lambda squares: np.cos(np.outer(np.sqrt(squares), width / 2 * nodes)) @ samples
    return np.polynomial.Chebyshev.interpolate(exact, width + 4, [0, np.pi**2 / 4])(phase**2)
