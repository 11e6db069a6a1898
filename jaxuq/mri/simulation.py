"""Simulated coil maps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import squared
from jaxuq.core.checks import as_shape, require_count, require_plane


def simulate_maps(key: Array, shape: Any, coils: int = 8) -> Array:
    """Smooth maps of a ring of coils, turned at random, whose squares sum to 1."""
    require_plane(shape := as_shape(shape), "simulate_maps")
    require_count("coils", coils)
    return _ring(key, shape, coils)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _ring(key: Array, shape: tuple[int, int], coils: int) -> Array:
    turn, distance, phase = jax.random.uniform(key, (3, coils, 1, 1))
    y, x = jnp.meshgrid(*(jnp.linspace(-1, 1, n) for n in shape), indexing="ij", sparse=True)
    around = (jnp.arange(coils)[:, None, None] + turn[0] + 0.2 * turn) / coils
    # The field of a long wire falls as 1 / distance, and turns about it.
    wires = (1.5 + 0.2 * distance) * jnp.exp(2j * np.pi * around)
    maps = jnp.exp(2j * np.pi * phase) / (x + 1j * y - wires)
    return maps / jnp.sqrt(squared(maps).sum(axis=0))
