"""Some of the image's own pixels."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.operators.masks import read_mask, scatter


@pytree
class Inpainting:
    """The pixels at the true entries of `mask`, in C order."""

    index: Array
    shape: tuple[int, ...] = static()

    def __init__(self, mask: Any) -> None:
        index, shape = read_mask(mask, "Inpainting")
        assign(self, index=index, shape=shape)

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return x.ravel()[self.index]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        return scatter(y.real, self.index, self.shape)

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight) / math.prod(self.shape)

    def spectrum(self, weight: Array) -> Array:
        return jnp.full(self.shape, self.diagonal(weight))
