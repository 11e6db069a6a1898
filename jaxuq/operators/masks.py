"""Take the entries at a mask, and put them back."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import is_traced


def read_mask(mask: Any, operator: str) -> tuple[Array, tuple[int, ...]]:
    """The flat indices of the true entries, and the mask's shape."""
    if is_traced(mask):
        raise ValueError(f"the mask sets the data's size: build {operator} outside jit")
    mask = np.asarray(mask)
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("the mask must hold only True and False; pass weights to Measurements")
    if not mask.any():
        raise ValueError("the mask selects nothing")
    return jax.device_put(np.flatnonzero(mask)), as_shape(mask.shape)


def scatter(y: Array, index: Array, shape: tuple[int, ...]) -> Array:
    """The data at their places, and zero elsewhere."""
    require_shape("the data", y, index.shape)
    return jnp.zeros(math.prod(shape), y.dtype).at[index].set(y, unique_indices=True).reshape(shape)
