"""What an image needs when its rows are split between devices: a slab FFT, and halos.

`parallel.SplitImage` names the mesh, and code that would otherwise gather the image asks here.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

ROWS = "jaxuq_rows"


def slab_count() -> int:
    """Into how many slabs images are split here."""
    mesh = jax.sharding.get_abstract_mesh()
    return 1 if ROWS in mesh.manual_axes else mesh.shape.get(ROWS, 1)


def filter_slabs(x: Array, response: Array) -> Array:
    """ifft2(response fft2(x)). Each device transforms its rows, and then swaps them for columns."""
    lead, rows, columns = [None] * (x.ndim - 2), x.ndim - 2, x.ndim - 1

    def local(x: Array, response: Array) -> Array:
        x = lax.all_to_all(jnp.fft.fft(x), ROWS, columns, rows, tiled=True)
        x = jnp.fft.ifft(jnp.fft.fft(x, axis=rows) * response, axis=rows)
        return jnp.fft.ifft(lax.all_to_all(x, ROWS, rows, columns, tiled=True))

    by_rows, by_columns = jax.P(*lead, ROWS), jax.P(*lead, None, ROWS)
    split = jax.shard_map(local, in_specs=(by_rows, by_columns), out_specs=by_rows)
    return split(x, lax.with_sharding_constraint(jnp.broadcast_to(response, x.shape), by_rows))


def with_halos(function: Callable[..., Any], x: Array, halo: int, *shared: Any) -> Any:
    """`function(slab, *shared)` on each device, with `halo` rows of both its neighbours, cyclic."""
    if halo > len(x) // (count := slab_count()):
        raise ValueError(f"this needs {halo} rows on each device, and there are {len(x) // count}")

    def local(slab: Array, *shared: Any) -> Any:
        send = lambda rows, step: lax.ppermute(
            rows, ROWS, [(i, (i + step) % count) for i in range(count)]
        )
        return function(
            jnp.concatenate([send(slab[-halo:], 1), slab, send(slab[:halo], -1)]), *shared
        )

    specs = jax.P(ROWS), *[jax.P()] * len(shared)
    return jax.shard_map(local, in_specs=specs, out_specs=specs[0])(x, *shared)
