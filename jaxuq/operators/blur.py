"""Convolution with a kernel."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from jaxuq.core.checks import as_shape, require_choice, require_positive, require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.operators.linear import Linear

BOUNDARIES = ("periodic", "zero", "reflect", "valid")


@pytree
class Blur:
    """y[i] = sum of kernel[j] x[i - j + k // 2], for a kernel of shape k, by FFT.

    Outside its edges the image is "periodic", "zero", or mirrored with the edge pixel repeated
    ("reflect"). "valid" keeps only the shape - k + 1 values that do not look outside.
    """

    kernel: Array
    shape: tuple[int, ...] = static()
    boundary: str = static()

    def __init__(self, kernel: Any, shape: tuple[int, ...], boundary: str = "periodic") -> None:
        shape = as_shape(shape)
        require_choice("boundary", boundary, BOUNDARIES)
        if np.iscomplexobj(kernel):
            raise ValueError("the kernel must be real")
        kernel = jnp.asarray(kernel, jnp.result_type(float))
        if kernel.ndim != len(shape) or kernel.size == 0:
            raise ValueError(f"images of {shape} need a {len(shape)}-D kernel, not {kernel.shape}")
        if boundary == "valid" and np.greater(kernel.shape, shape).any():
            raise ValueError(f"a kernel of {kernel.shape} leaves nothing valid of {shape}")
        if not is_traced(kernel) and not 0 < np.abs(kernel).max() < np.inf:
            raise ValueError("the kernel must be finite, and not all zero")
        assign(self, kernel=kernel, shape=shape, boundary=boundary)

    @classmethod
    def gaussian(
        cls, sd: Any, shape: tuple[int, ...], boundary: str = "periodic", *, radius: Any = None
    ) -> Blur:
        """A Gaussian of unit sum, cut off at `radius`: by default 4 `sd`.

        Both are in pixels, for all axes or for each. A traced `sd` needs a `radius`.
        """
        axes = len(as_shape(shape))
        if radius is None and is_traced(sd):
            raise ValueError("sd sets the kernel's size: give a radius, or build it outside jit")
        xp: Any = jnp if is_traced(sd) else np
        sd = xp.asarray(sd, float)
        require_positive(sd=sd)
        radius = np.asarray(np.floor(4 * sd + 0.5) if radius is None else radius)
        if not {sd.shape, radius.shape} <= {(), (axes,)}:
            raise ValueError(f"sd and radius must each be one number or {axes}")
        if not np.all((radius >= 0) & (radius % 1 == 0)):
            raise ValueError(f"radius must be a whole number of pixels, not {radius}")
        offsets = np.ix_(*(np.arange(-r, r + 1) for r in np.broadcast_to(radius, axes).tolist()))
        pairs = zip(offsets, xp.broadcast_to(sd, (axes,)), strict=True)
        kernel = xp.exp(-sum((offset / width) ** 2 for offset, width in pairs) / 2)
        return cls(kernel / kernel.sum(), shape, boundary)

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        if self.boundary == "periodic":
            return _circular(x, self._wrapped(self.shape), self.shape)
        if self.boundary != "valid":
            margins = [((k - 1) // 2, k // 2) for k in self.kernel.shape]
            x = jnp.pad(x, margins, "constant" if self.boundary == "zero" else "symmetric")
        grid = tuple(next_fast_len(n, real=True) for n in x.shape)
        inside = tuple(slice(k - 1, n) for k, n in zip(self.kernel.shape, x.shape, strict=True))
        return _circular(x, self.kernel, grid)[inside]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        if self.boundary == "periodic":  # JAX would transpose the real FFTs into complex ones
            require_shape("the data", y, self.shape)
            response = jnp.fft.rfftn(self._wrapped(self.shape)).conj()
            return jnp.fft.irfftn(jnp.fft.rfftn(y.real) * response, self.shape)
        return Linear(lambda x, blur: blur.forward(x), self.shape, self).adjoint(y)

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight * self._row_squares()) / math.prod(self.shape)

    def spectrum(self, weight: Array) -> Array:
        """Exact if the boundary is periodic and the weights are equal."""
        power = jnp.abs(jnp.fft.fftn(self._wrapped(self.shape))) ** 2
        return self.diagonal(weight) * power / power.mean()

    def _wrapped(self, period: tuple[int, ...]) -> Array:
        """The kernel on a periodic grid, with its centre first."""
        lags = [(np.arange(k) - k // 2) % n for k, n in zip(self.kernel.shape, period, strict=True)]
        return jnp.zeros(period, self.kernel.dtype).at[np.ix_(*lags)].add(self.kernel)

    def _row_squares(self) -> Array:
        """For each datum, the sum of the squares of its factors on the pixels."""
        if self.boundary == "periodic":
            return jnp.sum(self._wrapped(self.shape) ** 2)
        if self.boundary != "reflect":
            return replace(self, kernel=self.kernel**2).forward(jnp.ones(self.shape))
        # The mirrored image has twice the period. Along a mirrored axis, datum i sees the same
        # pixel at lags u and 2 i + 1 - u, which adds the kernel's convolution with itself.
        kernel = self._wrapped(tuple(2 * n for n in self.shape))
        total = jnp.sum(kernel**2)
        for count in range(1, kernel.ndim + 1):
            for mirrored in itertools.combinations(range(kernel.ndim), count):
                others = [axis for axis in range(kernel.ndim) if axis not in mirrored]
                square = jnp.sum(jnp.fft.fftn(kernel, axes=mirrored) ** 2, others, keepdims=True)
                odd = tuple(slice(int(n > 1), None, 2) for n in square.shape)
                total += jnp.fft.ifftn(square, axes=mirrored).real[odd]
        return total


def _circular(x: Array, kernel: Array, grid: tuple[int, ...]) -> Array:
    return jnp.fft.irfftn(jnp.fft.rfftn(x, grid) * jnp.fft.rfftn(kernel, grid), grid)
