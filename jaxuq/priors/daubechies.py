"""One level of the orthonormal Daubechies transform, at any size."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

BLOCK = 32  # samples made by one small matrix product, which beats a convolution on every backend


@functools.cache
def lowpass(order: int) -> np.ndarray:
    """The minimum-phase filter with `order` vanishing moments (Daubechies 1988)."""
    taps = np.poly([-1.0] * order)
    for y in np.roots([math.comb(order - 1 + k, k) for k in reversed(range(order))]):
        taps = np.convolve(taps, [1, -min(np.roots([1, 4 * y - 2, 1]), key=abs)])
    return taps.real * math.sqrt(2) / taps.real.sum()


def transform(x: Array, order: int, *, inverse: bool = False) -> Array:
    """Along every axis, the smooth coefficients at even places and the details at odd ones.

    Edges are periodic. The last sample of an odd length sits out, which keeps the transform
    orthonormal, and counts as smooth.
    """
    for _ in range(x.ndim):
        even = len(x) - len(x) % 2
        done = _filter_first_axis(x[:even], order, inverse) if even else x[:0]
        x = jnp.moveaxis(jnp.concatenate([done, x[even:]]), 0, -1)
    return x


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
