"""Shear and reduced shear of a convergence map. Arrays are [y, x]."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.arrays import divide, frequencies
from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.operators.nonlinear import NonlinearOperator


@pytree
class Shear:
    """gamma1 + i gamma2 = IFFT[(kx + i ky)^2 / |k|^2 FFT(kappa)] (Kaiser and Squires 1993).

    The field is periodic, and its mean has no shear.
    """

    shape: tuple[int, ...] = static()

    def __init__(self, shape: Any) -> None:
        if len(shape := as_shape(shape)) != 2:
            raise ValueError(f"a shear map has rows and columns, not shape {shape}")
        assign(self, shape=shape)

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return jnp.fft.ifft2(self._kernel * jnp.fft.fft2(x))

    def adjoint(self, y: Array) -> Array:
        return self.modes(y).real

    @jax.jit
    def modes(self, y: Array) -> Array:
        """The E mode of a shear map, plus i times its B mode."""
        require_shape("the data", y, self.shape)
        return jnp.fft.ifft2(self._kernel.conj() * jnp.fft.fft2(y))

    def diagonal(self, weight: Array) -> Array:
        return jnp.mean(weight) * (1 - 1 / math.prod(self.shape))

    def spectrum(self, weight: Array) -> Array:
        return jnp.full(self.shape, jnp.mean(weight)).at[0, 0].set(0)

    @property
    def _kernel(self) -> Array:
        ky, kx = frequencies(self.shape)
        return divide((kx + 1j * ky) ** 2, kx**2 + ky**2)


@pytree
class ReducedShear(NonlinearOperator):
    """g = gamma / (1 - kappa), which is what galaxy shapes measure. It is not linear.

    It holds where lensing is weak. So that a solver's trial steps stay finite, 1 - kappa levels off
    at 0.1, beyond any convergence at which shapes could be used.
    """

    shear: Shear
    unit: Array

    def __init__(self, shape: Any) -> None:
        assign(self, shear=Shear(shape), unit=jnp.ones(()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shear.shape

    def _apply(self, x: Array) -> Array:
        return self.shear.forward(x) / jnp.maximum(1 - x, 0.1)

    def linearised(self) -> Shear:
        """The Jacobian at an empty map, which is the shear."""
        return self.shear
