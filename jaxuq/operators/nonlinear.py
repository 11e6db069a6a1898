"""Instruments that are not linear in the image."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.arrays import vary_like
from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import as_pytree, assign, pytree, replace, static
from jaxuq.operators.linear import Linear, pull_back


class NonlinearOperator:
    """It keeps the `unit` of image and data, since unlike a linear map it changes with them."""

    unit: Array
    is_linear: ClassVar[bool] = False

    def forward(self: Any, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self._apply(self.unit * x) / self.unit

    def pull_back(self, x: Array, y: Array) -> Array:
        """The adjoint of the Jacobian at x, applied to y."""
        return pull_back(self, x, y)

    def rescale(self, s: ArrayLike) -> Self:
        return replace(self, unit=self.unit * s)

    def linearised(self: Any) -> Any:
        """The Jacobian at an empty image."""
        return Linear(_slope, self.shape, self)


@pytree
class Nonlinear(NonlinearOperator):
    """y = function(x, *parameters), for any smooth JAX function of a real image.

    Step sizes come from its slope at an empty image, and allow for twice that elsewhere.
    """

    function: Callable[..., Array]
    parameters: tuple[Any, ...]
    unit: Array
    shape: tuple[int, ...] = static()

    def __init__(
        self, function: Callable[..., Array], shape: tuple[int, ...], *parameters: Any
    ) -> None:
        assign(self, function=as_pytree(function), parameters=parameters, shape=as_shape(shape))
        assign(self, unit=jnp.ones(()))

    def _apply(self, x: Array) -> Array:
        return self.function(x, *self.parameters)


def _slope(x: Array, operator: Any) -> Array:
    x = vary_like(x, operator)
    return jax.jvp(operator.forward, (jnp.zeros_like(x),), (x,))[1]
