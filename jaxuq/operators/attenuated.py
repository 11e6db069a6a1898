"""A Fourier instrument that is less sensitive in some directions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import require_shape
from jaxuq.core.protocols import FourierOperator
from jaxuq.core.pytree import assign, is_traced, pytree, replace
from jaxuq.operators.convolution import Convolution, circulant_spectrum
from jaxuq.operators.w_stack import ExactNormal, WStack


@pytree
class Attenuated:
    """y = operator(gain x), for a `NUFFT`, `MaskedFourier` or `WStack`, and a real image `gain`."""

    operator: Any
    gain: Array

    def __init__(self, operator: Any, gain: Any) -> None:
        is_fourier = isinstance(operator, FourierOperator | WStack)
        if not is_fourier:
            raise TypeError(
                f"this needs a Fourier operator; use Linear for {type(operator).__name__}"
            )
        require_shape("the gain", gain, operator.shape)
        if np.iscomplexobj(gain) or not (is_traced(gain) or np.isfinite(gain).all()):
            raise ValueError("the gain must be real and finite")
        assign(self, operator=operator, gain=jnp.asarray(gain, float))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operator.shape

    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.operator.forward(self.gain * x)

    def adjoint(self, y: Array) -> Array:
        return self.gain * self.operator.adjoint(y)

    def diagonal(self, weight: Array) -> Array:
        return jnp.mean(self.gain**2) * self.operator.diagonal(weight)

    def spectrum(self, weight: Array) -> Array:
        return jnp.mean(self.gain**2) * circulant_spectrum(self._kernel(weight), self.shape)

    def normal_operator(self, weight: Array) -> Any:
        flat = AttenuatedConvolution(
            Convolution.of(self._kernel(weight), self.shape).response, self.shape, self.gain
        )
        return ExactNormal(self, weight, flat) if isinstance(self.operator, WStack) else flat

    def precise(self) -> Attenuated:
        return replace(self, operator=self.operator.precise())

    def dealt(self, count: int) -> tuple[Attenuated, Any]:
        operator, index = self.operator.dealt(count)
        return replace(self, operator=operator, gain=jnp.stack([self.gain] * count)), index

    def _kernel(self, weight: Array) -> Array:
        is_wide = isinstance(self.operator, WStack)
        return (self.operator.flat_point_spread if is_wide else self.operator.point_spread)(weight)


@pytree
class AttenuatedConvolution(Convolution):
    gain: Array

    @jax.jit
    def __call__(self, x: Array) -> Array:
        return self.gain * Convolution.__call__(self, self.gain * x)
