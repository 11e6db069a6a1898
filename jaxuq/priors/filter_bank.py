"""Many filters on one image, as a single matrix product."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.protocols import Shape
from jaxuq.core.pytree import pytree, static

TILE = 4  # pixels a side. XLA's convolution and FFT are both several times slower than this


@pytree
class FilterBank:
    """Cross-correlation with filters of odd sizes, of an image that is zero outside.

    Responses are laid out by tiles: (tile rows, tile columns, place in the tile and filter).
    """

    matrix: Array  # (tile rows, tile columns, place) of the window, then (place, filter)
    margin: tuple[int, ...] = static()

    @classmethod
    def of(cls, filters: Array) -> FilterBank:
        def placing(size: int) -> np.ndarray:
            window = np.arange(TILE * _tiles(size + TILE - 1)).reshape(-1, TILE, 1, 1)
            return (window == np.add.outer(np.arange(TILE), np.arange(size))).astype(np.float32)

        rows, cols = map(placing, filters.shape[1:])
        matrix = jnp.einsum("aipu,bjqv,cuv->abijpqc", rows, cols, filters, precision="highest")
        matrix = matrix.reshape(len(rows), len(cols), TILE**2, -1)
        return cls(matrix, tuple(n // 2 for n in filters.shape[1:]))

    def __call__(self, x: Array) -> Array:
        rows, cols = map(_tiles, x.shape)
        room = self._padded(x.shape)
        x = jnp.pad(x, [(m, r - n - m) for m, r, n in zip(self.margin, room, x.shape, strict=True)])
        tiles = lax.optimization_barrier(to_tiles(x[..., None]))
        windows = jnp.concatenate([tiles[a : a + rows, b : b + cols] for a, b in self._window], -1)
        return jnp.matmul(windows, self._flat, precision="highest")

    def adjoint(self, responses: Array, shape: Shape) -> Array:
        windows = jnp.matmul(responses, self._flat.T, precision="highest")
        high, wide = (n - 1 for n in self.matrix.shape[:2])
        parts = zip(self._window, jnp.split(windows, len(self._window), -1), strict=True)
        tiles = sum(jnp.pad(p, [(a, high - a), (b, wide - b), (0, 0)]) for (a, b), p in parts)
        x = from_tiles(lax.optimization_barrier(tiles), self._padded(shape))
        return lax.dynamic_slice(x[..., 0], self.margin, shape)

    def inside(self, responses: Array, shape: Shape) -> Array:
        """Zero where the last tiles overhang the image."""
        if not any(n % TILE for n in shape):
            return responses
        return responses * to_tiles(jnp.ones((*shape, self.matrix.shape[-1] // TILE**2), bool))

    @property
    def _flat(self) -> Array:
        return self.matrix.reshape(-1, self.matrix.shape[-1])

    @property
    def _window(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(self.matrix.shape[:2]))

    def _padded(self, shape: Shape) -> Shape:
        return tuple(TILE * (_tiles(n) + self.matrix.shape[i] - 1) for i, n in enumerate(shape))


def to_tiles(x: Array) -> Array:
    """From (rows, columns, filters)."""
    rows, cols = map(_tiles, x.shape[:2])
    x = jnp.pad(x, [(0, -x.shape[0] % TILE), (0, -x.shape[1] % TILE), (0, 0)])
    return x.reshape(rows, TILE, cols, -1).swapaxes(1, 2).reshape(rows, cols, -1)


def from_tiles(tiles: Array, shape: Shape) -> Array:
    rows, cols = tiles.shape[:2]
    x = tiles.reshape(rows, cols, TILE, -1).swapaxes(1, 2).reshape(rows * TILE, cols * TILE, -1)
    return x[: shape[0], : shape[1]]


def for_tiles(values: Array) -> Array:
    """Something of each filter, on the last axis, repeated to match responses."""
    return jnp.tile(values, TILE**2)


def total_power(filters: Array, weights: Array, shape: Shape) -> Array:
    """The weighted sum of the filters' squared frequency responses, laid out as `fftn`."""
    # That is the transform of a small autocorrelation, so no filter needs an image of its own.
    sizes = [2 * n - 1 for n in filters.shape[1:]]
    spectra = jnp.fft.fft2(filters, sizes)
    power = jnp.sum(weights[:, None, None] * (spectra.real**2 + spectra.imag**2), axis=0)
    rows, cols = (
        np.cos(2 * np.pi * _differences(n, size)).sum(-1).astype(np.float32) / size
        for n, size in zip(shape, sizes, strict=True)
    )
    return jnp.maximum(jnp.einsum("ua,ab,vb->uv", rows, power, cols, precision="highest"), 0)


def _differences(n: int, size: int) -> np.ndarray:
    """Between the frequencies of two grids, times each lag of the smaller."""
    gaps = np.subtract.outer(np.fft.fftfreq(n), np.fft.fftfreq(size))
    return gaps[..., None] * (np.arange(size) - size // 2)


def _tiles(size: int) -> int:
    return -(-size // TILE)
