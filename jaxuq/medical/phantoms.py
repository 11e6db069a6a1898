"""Random objects to calibrate on, where there are no real slices."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import blurred
from jaxuq.core.checks import as_shape, require_plane

PARTS = 14


def phantom(key: Array, shape: Any, outline: Any = None) -> Array:
    """A body with a rim, organs, folds and fine texture, of brightness about 1 and not negative.

    It fills the mask `outline`, or else a random ellipse.
    """
    require_plane(shape := as_shape(shape), "phantom")
    return _phantom(key, shape, outline)


@functools.partial(jax.jit, static_argnums=1)
def _phantom(key: Array, shape: tuple[int, int], outline: Any) -> Array:
    part_key, field_key, dice_key = jax.random.split(key, 3)
    y, x = jnp.meshgrid(*(jnp.linspace(-1, 1, n) for n in shape), indexing="ij", sparse=True)
    wide, tall, rim, folds, grain, coarse, sharp = jax.random.uniform(dice_key, (7,))
    if outline is None:
        outline = (x / (0.65 + 0.25 * wide)) ** 2 + (y / (0.65 + 0.25 * tall)) ** 2 < 1
    outline, unit = outline.astype(float), max(shape) / 128
    fields = jax.random.normal(field_key, (3, *shape))
    fold, vessel, texture = (
        (smooth := blurred(field, sd)) / smooth.std()
        for field, sd in zip(fields, ((1.5 + 3 * coarse) * unit, 1.5 * unit, 0.8), strict=True)
    )

    def add_part(image: Array, dice: Array) -> tuple[Array, None]:
        row, column, size, aspect, turn, value = dice
        z = (x - 1.2 * (column - 0.5) + 1j * (y - 1.2 * (row - 0.5))) * jnp.exp(6.28j * turn)
        reach = jnp.hypot(z.real, z.imag * (1 + 2 * aspect)) * (1 + 0.1 * fold)
        return jnp.where(reach < 0.03 * 15**size, 0.1 + 1.4 * value, image), None

    image = jax.lax.scan(add_part, jnp.ones(shape), jax.random.uniform(part_key, (PARTS, 6)))[0]
    image *= 1 + 0.3 * folds * jnp.tanh(3 * fold) + 0.08 * grain * texture
    image += 0.6 * (vessel > 2.3) + (1.5 * rim - 0.3) * (blurred(outline, 3 * unit) < 0.8)
    return jax.nn.relu(blurred(image * outline, 0.4 + 0.4 * sharp))
