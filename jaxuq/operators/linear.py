"""Any linear JAX function as an operator."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import floating, vary_like
from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import as_pytree, assign, pytree, static


@pytree
class Linear:
    """y = function(x, *parameters), linear in the real image x. JAX derives the adjoint.

    Pass arrays as `parameters` rather than closing over them: then they can change without
    recompiling, and gradients reach them.
    """

    function: Callable[..., Array]
    parameters: tuple[Any, ...]
    shape: tuple[int, ...] = static()

    def __init__(
        self, function: Callable[..., Array], shape: tuple[int, ...], *parameters: Any
    ) -> None:
        assign(self, function=as_pytree(function), parameters=parameters, shape=as_shape(shape))

    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.function(floating(x), *self.parameters)

    def adjoint(self, y: Array) -> Array:
        return pull_back(self, jnp.zeros(self.shape), y)


def pull_back(operator: Any, x: Array, y: Array) -> Array:
    """The adjoint of the Jacobian of `operator.forward` at the real image x, applied to y."""
    data, transpose = jax.vjp(operator.forward, vary_like(x, operator, y))
    require_shape("the data", y, data.shape)
    y = jnp.conj(y) if jnp.iscomplexobj(data) else jnp.real(y)
    return transpose(vary_like(y.astype(data.dtype), data))[0]
