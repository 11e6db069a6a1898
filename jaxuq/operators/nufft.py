"""Fourier samples at any points."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.operators.nufft_primitive import nufft


@pytree
class NUFFT:
    """y[j] = sum over pixels n of x[n] exp(-i points[j].(n - shape // 2)).

    `points` is (M, dimensions) in radians per pixel, column i for image axis i. Float64 NumPy
    points keep their precision even when JAX runs in float32. `eps` is the relative accuracy.
    The method is that of Barnett, Magland and af Klinteberg (2019).
    """

    points: Array
    low: Array  # what `points` lost to rounding
    shape: tuple[int, ...] = static()
    eps: float = static()

    def __init__(self, points: Any, shape: tuple[int, ...], eps: float = 2e-5) -> None:
        shape = as_shape(shape)
        if len(shape) > 3 or np.ndim(points) != 2 or np.shape(points)[1] != len(shape):
            raise ValueError(
                f"points must be (M, {len(shape)}) for an image of shape {shape}, which has up "
                f"to 3 axes, not {np.shape(points)}"
            )
        if len(points) == 0:
            raise ValueError("points is empty")
        if not 1e-14 <= eps < 1:
            raise ValueError(f"eps must be between 1e-14 and 1, not {eps}")
        if is_traced(points):
            high, low = points.astype(float), jnp.zeros_like(points, float)
        else:
            exact = np.asarray(points, np.float64)
            if not np.isfinite(exact).all():
                raise ValueError("points holds NaN or infinity")
            if np.abs(exact).max() > np.pi * (1 + 1e-6):
                raise ValueError(
                    f"points reach {np.abs(exact).max():.4g} radians per pixel; beyond pi they "
                    "would alias, so check their unit or use smaller pixels"
                )
            rounded = exact.astype(jax.dtypes.canonicalize_dtype(float))
            high, low = jax.device_put((rounded, (exact - rounded).astype(rounded.dtype)))
        assign(self, points=high, low=low, shape=shape, eps=eps)

    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return nufft(x, self.points, self.low, shape=self.shape, eps=self.eps, to_points=True)

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the data", y, self.points.shape[:1])
        image = nufft(
            jnp.conj(y), self.points, self.low, shape=self.shape, eps=self.eps, to_points=False
        )
        return image.real

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight)

    def point_spread(self, weight: Array) -> Array:
        # Every lag between two pixels fits without wrapping.
        grid = tuple(2 * next_fast_len(n, real=True) for n in self.shape)
        return jnp.fft.ifftshift(replace(self, shape=grid).adjoint(weight))

    def dealt(self, count: int) -> tuple[NUFFT, np.ndarray]:
        """Stacked operators that take every `count`th point, and their indices; -1 is padding."""
        index = np.arange(len(self.points) + -len(self.points) % count).reshape(-1, count).T
        index = np.where(index < len(self.points), index, -1)
        return replace(self, points=self.points[index], low=self.low[index]), index

    def precise(self) -> NUFFT:
        return replace(self, eps=min(self.eps, float(jnp.finfo(self.points.dtype).eps) / 4))
