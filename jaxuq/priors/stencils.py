"""Periodic 3 x 3 stencils and their transposes."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import frequencies, total
from jaxuq.core.slabs import slab_count, with_halos

GRADIENT = (np.outer([0, -1, 1], [0, 1, 0]), np.outer([0, 1, 0], [0, -1, 1]))
HESSIAN = (
    np.outer([1, -2, 1], [0, 1, 0]) / 4,
    np.outer([0, 1, 0], [1, -2, 1]) / 4,
    np.outer([0, -1, 1], [0, -1, 1]) / np.sqrt(8),
)


def correlate(x: Array, stencils: Sequence[np.ndarray], step: int = 1) -> list[Any]:
    """With each stencil, whose taps are `step` pixels apart."""
    if slab_count() > 1:
        local = lambda slab: _inside(jnp.pad(slab, [(0, 0), (step, step)], "wrap"), stencils, step)
        return with_halos(local, x, step)
    return _inside(jnp.pad(x, step, mode="wrap"), stencils, step)


def _inside(padded: Array, stencils: Sequence[np.ndarray], step: int) -> list[Any]:
    rows, columns = (n - 2 * step for n in padded.shape)
    # Without the barrier, XLA computes the input again for every tap.
    padded = lax.optimization_barrier(padded)
    moved = lambda i, j: lax.slice(padded, (i, j), (i + rows, j + columns))
    return [
        sum(float(taps[i, j]) * moved(int(step * i), int(step * j)) for i, j in np.argwhere(taps))
        for taps in stencils
    ]


def gather(pairs: Iterable[tuple[Array, np.ndarray]], step: int = 1) -> Array:
    """The transpose of `correlate`. The one that JAX derives runs five times slower on a CPU."""
    return total(correlate(part, [taps[::-1, ::-1]], step)[0] for part, taps in pairs)


def difference_power(shape: tuple[int, ...]) -> Array:
    """The squared frequency response of the differences along all axes, laid out as `fftn`."""
    return total(4 * jnp.sin(jnp.pi * f) ** 2 for f in frequencies(shape))
