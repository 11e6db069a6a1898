"""The orthonormal Daubechies transform, at any size."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

BLOCK = 32  # samples made by one small matrix product, which beats a convolution on every backend


@functools.cache
def lowpass(order: int) -> np.ndarray:
    """The minimum-phase filter with `order` vanishing moments (Daubechies 1988)."""
    taps: np.ndarray = np.poly([-1.0] * order)
    for y in np.roots([math.comb(order - 1 + k, k) for k in reversed(range(order))]):
        taps = np.convolve(taps, [1, -min(np.roots([1, 4 * y - 2, 1]), key=abs)])
    return taps.real * math.sqrt(2) / taps.real.sum()


def decompose(x: Array, order: int, levels: int) -> list[Array]:
    """The details of each level, finest first, with zeros at the smooth places; then the rest."""
    bands = []
    for _ in range(levels):
        coefficients = transform(x, order)
        bands.append(jnp.where(_is_smooth(x.shape), 0, coefficients))
        x = lax.slice(coefficients, (0,) * x.ndim, x.shape, (2,) * x.ndim)
    return [*bands, x]


def compose(bands: list[Array], order: int) -> Array:
    """The inverse of `decompose`."""
    *details, x = bands
    for band in reversed(details):
        for axis in range(x.ndim):
            x = jnp.repeat(x, 2, axis)
        merged = jnp.where(_is_smooth(band.shape), x[tuple(map(slice, band.shape))], band)
        x = transform(merged, order, inverse=True)
    return x


def _is_smooth(shape: tuple[int, ...]) -> Array:
    return functools.reduce(jnp.logical_and, [i % 2 == 0 for i in jnp.indices(shape, sparse=True)])


def transform(x: Array, order: int, *, inverse: bool = False) -> Array:
    """Along every axis, the smooth coefficients at even places and the details at odd ones.

    Edges are periodic. The last sample of an odd length sits out, which keeps the transform
    orthonormal, and counts as smooth.
    """
    if jnp.iscomplexobj(x):
        return lax.complex(*(transform(part, order, inverse=inverse) for part in (x.real, x.imag)))
    for _ in range(x.ndim):
        x = jnp.moveaxis(transform_first_axis(x, order, inverse), 0, -1)
    return x


def transform_first_axis(x: Array, order: int, inverse: bool = False) -> Array:
    even = len(x) - len(x) % 2
    done = _filter_first_axis(x[:even], order, inverse) if even else x[:0]
    return jnp.concatenate([done, x[even:]])


def _filter_first_axis(x: Array, order: int, inverse: bool) -> Array:
    low = lowpass(order)
    pair = np.stack([low, low[::-1] * (-1) ** np.arange(len(low))])
    reach = len(low)
    # Rows of the banded transform matrix, around one block.
    span = BLOCK + 2 * reach
    band = np.zeros((span, span + 2 * reach))
    for row in range(0, span, 2):
        first = row + reach - order + 1
        band[row : row + 2, first : first + len(low)] = pair
    square = band[:, reach:-reach]
    matrix = (square.T if inverse else square)[reach:-reach]
    used = np.flatnonzero(matrix.any(axis=0))
    index = (np.arange(0, len(x), BLOCK)[:, None] + used - reach) % len(x)
    matrix = matrix[:, used].astype(x.dtype)
    blocks = jnp.einsum("mk,bk...->bm...", matrix, x[index], precision="highest")
    return blocks.reshape(-1, *x.shape[1:])[: len(x)]
