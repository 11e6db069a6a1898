"""Run a local network on a large image in parts, with the result that it has on the whole.

Each part carries a margin as wide as the network sees. At the image's edge the margin moves inward,
so that the network meets the true edge there.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.slabs import ROWS, slab_count, with_halos

TILE = 1024  # pixels. A multiple of any network's `grain`, the side of its coarsest cell


def in_parts(network: Any, x: Array, tile: int | None = None) -> Array:
    """`network.local(x)`, on each device's slab and in tiles."""
    if (count := slab_count()) == 1:
        return _in_tiles(network, x, tile or TILE)
    rows, halo = len(x) // count, network.reach
    if rows % network.grain:
        raise ValueError(f"each device needs a multiple of {network.grain} rows, not {rows}")

    def local(slab: Array, network: Any) -> Array:
        index = lax.axis_index(ROWS)
        first = jnp.select([index == 0, index == count - 1], [2 * halo, 0], halo)
        part = lax.dynamic_slice_in_dim(slab, first, rows + 2 * halo)
        result = _in_tiles(network, part, tile or TILE)
        return lax.dynamic_slice_in_dim(result, 2 * halo - first, rows)

    return with_halos(local, x, 2 * halo, network)


def _in_tiles(network: Any, x: Array, tile: int) -> Array:
    shape = np.array(x.shape)
    size = np.minimum(tile + 2 * network.reach + shape % network.grain, shape)
    if (size == shape).all():
        return network.local(x)
    kept = np.where(size == shape, shape, tile)
    corners = np.minimum(np.array([*np.ndindex(*-(-shape // kept))]) * kept, shape - kept)
    starts = np.clip((corners - network.reach) // network.grain * network.grain, 0, shape - size)
    starts = np.where(corners == shape - kept, shape - size, starts)

    def add(image: Array, places: tuple[Array, Array]) -> tuple[Array, None]:
        corner, start = places
        result = network.local(lax.dynamic_slice(x, start, size.tolist()))
        inner = lax.dynamic_slice(result, corner - start, kept.tolist())
        return lax.dynamic_update_slice(image, inner, corner), None

    return lax.scan(add, vary_like(jnp.zeros_like(x), network), (corners, starts))[0]
