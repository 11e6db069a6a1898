"""How to share work out on the backend that JAX found."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

MAX_WORKERS = 8
TINY = 400  # pixels: even a CPU gains by filling a batch up to this


def batch_size(shape: tuple[int, ...]) -> int:
    """How many images of this shape to work on in one program.

    A CPU is fastest on one image that stays in its cache. An accelerator needs filling.
    """
    return 1 if jax.default_backend() == "cpu" else max(1, min(2**21 // math.prod(shape), 32))


def map_images(function: Callable[[Any], Any], count: int, shape: tuple[int, ...]) -> Any:
    """`function(index)` for each index under `count`, stacked, in batches that suit the backend."""
    # Equal batches, as a remainder would be compiled separately.
    most = max(batch_size(shape), TINY // math.prod(shape))
    batch = max(n for n in range(1, most + 1) if count % n == 0)
    return jax.lax.map(function, np.arange(count), batch_size=batch if batch > 1 else None)


def placed(tree: Any, mesh: jax.sharding.Mesh, spec: Any) -> Any:
    """On the devices of `mesh`. Across hosts, each must hold the same values."""
    sharding = jax.NamedSharding(mesh, spec)

    def place(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            return jax.lax.with_sharding_constraint(leaf, sharding)
        if sharding.is_fully_addressable or not getattr(leaf, "is_fully_addressable", True):
            return jax.device_put(leaf, sharding)
        if jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(place(jax.random.key_data(leaf)))
        values = np.asarray(leaf, jax.typeof(leaf).dtype)
        return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)

    return jax.tree.map(place, tree)


def workers(shape: tuple[int, ...]) -> int:
    """How many programs to run at once.

    Small FFTs and stencils share cores badly, so each core gets an image. Large ones share well.
    """
    if jax.default_backend() != "cpu":
        return 2
    return max(1, min(os.cpu_count() or 1, MAX_WORKERS, 2**21 // math.prod(shape)))


def mesh_of(devices: Sequence[Any] | None, axis: str) -> jax.sharding.Mesh:
    """A row of these devices, by default all of them."""
    if devices is not None and not len(devices):
        raise ValueError("there are no devices")
    return jax.sharding.Mesh(jax.devices() if devices is None else devices, axis)
