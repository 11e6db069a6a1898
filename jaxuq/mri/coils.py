"""Multi-coil Fourier encoding.

y(f) = N^(-1/2) sum of map x[n] exp(-2 pi i f.(n - shape // 2)), with f in cycles per pixel.
"""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.fft import next_fast_len

from jaxuq.core.arrays import squared
from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, static
from jaxuq.operators.convolution import circulant_spectrum
from jaxuq.operators.nufft import NUFFT
from jaxuq.operators.nufft_primitive import nufft

PLANE = (-2, -1)


class Coils:
    """Each coil sees the image times its map. With `real=True` the maps hold the phase too."""

    maps: Array  # (coil, y, x)
    is_complex: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.maps.shape[1:]

    def precise(self) -> Self:
        return self

    def _spread(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        return self.maps * x

    def _combine(self, images: Array) -> Array:
        image = jnp.sum(self.maps.conj() * images, axis=0)
        return image if self.is_complex else image.real

    def _blurred(self, density: Array) -> Array:
        """The spectrum of the coils together, from that of a coil with an even map."""
        power = squared(jnp.fft.fft2(self.maps, norm="forward")).sum(axis=0)
        spectrum = jnp.fft.ifft2(jnp.fft.fft2(density) * jnp.fft.fft2(power).conj()).real
        if not self.is_complex:
            spectrum = (spectrum + jnp.roll(spectrum[::-1, ::-1], 1, PLANE)) / 2
        return jax.nn.relu(spectrum)


@pytree
class CoilConvolution:
    """The normal operator: each coil's image is filtered on a grid that holds all its lags."""

    maps: Array
    response: Array
    is_complex: bool = static()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.maps.shape[1:]

    @jax.jit
    def __call__(self, x: Array) -> Array:
        (rows, columns), grid = self.shape, self.response.shape[1:]

        def add(total: Array, coil: tuple[Array, Array]) -> tuple[Array, None]:
            # One axis at a time, so that rows of padding are never transformed.
            if grid == self.shape:
                image = jnp.fft.ifft2(jnp.fft.fft2(coil[0] * x) * coil[1])
            else:
                spectrum = jnp.fft.fft(jnp.fft.fft(coil[0] * x, grid[1]).T, grid[0]) * coil[1].T
                image = jnp.fft.ifft(jnp.fft.ifft(spectrum)[:, :rows].T)[:, :columns]
            return total + coil[0].conj() * image, None

        zero = jnp.zeros_like(self.maps[0] * x * self.response[0, 0, 0])
        image = lax.scan(add, zero, (self.maps, self.response))[0]
        return image if self.is_complex else image.real


@pytree
class Cartesian(Coils):
    """Centred k-space as (coil, y, x), which is zero outside `mask`.

    y_c = mask F(map_c x), for the centred, orthonormal FFT F: the model of SENSE (Pruessmann et al.
    1999). `maps` are (coil, y, x). With `real` the image is real, and they must hold its phase.
    """

    maps: Array
    mask: Array
    is_complex: bool = static()

    def __init__(self, maps: Any, mask: Any, *, real: bool = False) -> None:
        maps = checked_maps(maps)
        mask = checked_mask(mask, maps.shape[1:])
        assign(self, maps=maps, mask=jnp.asarray(mask, bool), is_complex=not real)

    @jax.jit
    def forward(self, x: Array) -> Array:
        return self.mask * centred_fft(self._spread(x))

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the k-space", y, self.maps.shape)
        return self._combine(centred_fft((self.mask * y).conj()).conj())

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum((self.mask * weight).mean(PLANE) * squared(self.maps).mean(PLANE))

    def spectrum(self, weight: Array) -> Array:
        return self._blurred(jnp.fft.ifftshift(self.mask * weight.mean(axis=0)))

    def normal_operator(self, weight: Array) -> CoilConvolution:
        response = jnp.fft.ifftshift(self.mask * weight, PLANE)
        return CoilConvolution(self.maps, response, self.is_complex)


@pytree
class NonCartesian(Coils):
    """Samples (coil, ...) along a `trajectory` (..., 2) in cycles per pixel, y first.

    y_c(f) = N^(-1/2) sum over the N pixels n of map_c[n] x[n] exp(-2 pi i f.(n - shape // 2)).
    `maps` and `real` are as for `Cartesian`.
    """

    maps: Array
    transform: NUFFT
    samples: tuple[int, ...] = static()
    is_complex: bool = static()

    def __init__(self, maps: Any, trajectory: Any, *, real: bool = False) -> None:
        maps = checked_maps(maps)
        points = 2 * np.pi * checked_trajectory(trajectory).reshape(-1, 2)
        assign(self, maps=maps, transform=NUFFT(points, maps.shape[1:]), is_complex=not real)
        assign(self, samples=np.shape(trajectory)[:-1])

    @jax.jit
    def forward(self, x: Array) -> Array:
        return self._sum(self._spread(x), self.shape, to_points=True).reshape(-1, *self.samples)

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the k-space", y, (len(self.maps), *self.samples))
        images = self._sum(y.reshape(len(y), -1).conj(), self.shape, to_points=False)
        return self._combine(images.conj())

    def diagonal(self, weight: Array) -> Array:
        density = weight.reshape(len(weight), -1).sum(axis=1) / math.prod(self.shape)
        return jnp.sum(density * squared(self.maps).mean(PLANE))

    def spectrum(self, weight: Array) -> Array:
        return self._blurred(circulant_spectrum(self._kernel(weight.mean(axis=0)), self.shape))

    def normal_operator(self, weight: Array) -> CoilConvolution:
        """The Toeplitz form."""
        response = lambda weight: jnp.fft.fft2(self._kernel(weight)).real
        shared = lambda: jnp.repeat(response(weight[0])[None], len(weight), axis=0)
        each = lax.cond((weight == weight[0]).all(), shared, lambda: lax.map(response, weight))
        return CoilConvolution(self.maps, each, self.is_complex)

    def _kernel(self, weight: Array) -> Array:
        """Lag 0 first. The lag of half the grid joins no two pixels, and has no partner."""
        grid = tuple(2 * next_fast_len(n) for n in self.shape)
        kernel = self._sum(weight.ravel(), grid, to_points=False).conj()
        kernel = kernel.at[0].set(0).at[:, 0].set(0)
        return jnp.fft.ifftshift(kernel) / math.sqrt(math.prod(self.shape))

    def _sum(self, values: Array, shape: tuple[int, ...], to_points: bool) -> Array:
        points, low, eps = self.transform.points, self.transform.low, self.transform.eps
        sums = nufft(values, points, low, shape=shape, eps=eps, to_points=to_points)
        return sums / math.sqrt(math.prod(self.shape))


def centred_fft(images: Array) -> Array:
    return jnp.fft.fftshift(jnp.fft.fft2(jnp.fft.ifftshift(images, PLANE), norm="ortho"), PLANE)


def checked_maps(maps: Any) -> Array:
    if np.ndim(maps) != 3 or not np.size(maps):
        raise ValueError(f"maps must be (coil, y, x), not {np.shape(maps)}")
    if not is_traced(maps) and not (np.isfinite(maps).all() and np.any(maps)):
        raise ValueError("the maps hold NaN or infinity, or are zero everywhere")
    return jnp.asarray(maps, complex)


def checked_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    xp: Any = jnp if is_traced(mask) else np
    mask = xp.asarray(mask)
    if mask.ndim > 2 and mask.size == math.prod(mask.shape[-2:]):
        mask = mask.reshape(mask.shape[-2:])
    try:
        mask = xp.broadcast_to(mask, shape)
    except ValueError:
        raise ValueError(f"a mask of {mask.shape} does not fit k-space of {shape}") from None
    if xp is np and not np.isin(mask, (0, 1)).all():
        raise ValueError("the mask must hold only True and False, and no NaN")
    if xp is np and not mask.any():
        raise ValueError("the mask is empty")
    return mask != 0


def checked_trajectory(trajectory: Any) -> Any:
    if np.ndim(trajectory) < 2 or np.shape(trajectory)[-1] != 2 or np.iscomplexobj(trajectory):
        raise ValueError(
            f"the trajectory must be real, of shape (..., 2), not {np.shape(trajectory)}"
        )
    if is_traced(trajectory):
        return trajectory
    trajectory = np.asarray(trajectory, float)
    if not np.isfinite(trajectory).all():
        raise ValueError("the trajectory holds NaN or infinity")
    if (reach := np.abs(trajectory).max()) > 0.5 * (1 + 1e-6):
        raise ValueError(
            f"the trajectory reaches {reach:.4g} cycles per pixel, beyond 0.5: check its units, or "
            "use a larger image"
        )
    return trajectory
