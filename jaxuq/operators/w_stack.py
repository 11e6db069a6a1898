"""Fourier samples of an image on a curved screen, by w-stacking (Arras et al. 2021)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.operators.convolution import Convolution, circulant_spectrum
from jaxuq.operators.gridding import semicircle, semicircle_transform
from jaxuq.operators.nufft import NUFFT
from jaxuq.operators.nufft_primitive import nufft

ACCURACY = 6e-5
MAX_PLANES = 4000


@pytree
class _Windows:
    """Planes that each read `size` of the sorted points. Sizes are rounded up, so few compile."""

    planes: Array
    starts: Array
    size: int = static()


@pytree
class WStack:
    """y[j] = sum of x[n] exp(-i points[j].(n - shape // 2) + i w[j] depth[n]), accurate to `eps`.

    Each sample is interpolated in w from a few planes, and each plane is one `NUFFT` of the samples
    near it. If `w` is traced, `reach` must bound its size, or the result is NaN, and every
    plane reads every sample.
    """

    flat: NUFFT  # of the points in order of |w|, and mirrored where w is negative
    places: Array  # their |w|, in planes
    factors: Array
    is_mirrored: Array
    order: Array
    rank: Array  # undoes `order`
    ramp: Array  # the phase that each plane adds to a pixel
    screen: Array  # what plane 0 multiplies the image by
    windows: tuple[_Windows, ...]
    width: int = static()

    def __init__(
        self, points: Any, w: Any, depth: Any, eps: float = ACCURACY, *, reach: float | None = None
    ) -> None:
        require_shape("w", w, np.shape(points)[:1])
        xp: Any = jnp if is_traced(points, w) else np
        if xp is jnp and reach is None:
            raise ValueError("the samples are traced, so give a bound on the size of w")
        if (
            is_traced(depth)
            or not np.isfinite(depth).all()
            or not (xp is jnp or np.isfinite(w).all())
        ):
            raise ValueError("depth must be a plain array, and it and w must be finite")
        w, depth, width = xp.asarray(w, float), np.asarray(depth, float), _width(eps)
        middle, half = (depth.max() + depth.min()) / 2, np.ptp(depth) / 2
        least, most = (0, reach or 0) if xp is jnp else (np.abs(w).min(), np.abs(w).max())
        # Planes are twice as close as Nyquist's rule asks.
        per_w = 2 * half / np.pi
        if (count := (most - least) * per_w + width) > MAX_PLANES:
            raise ValueError(
                f"this field needs {count:.0f} w planes, and the limit is {MAX_PLANES}"
            )
        order = np.arange(len(w)) if xp is jnp else np.argsort(np.abs(w).astype(np.float32))
        sign = xp.where((w := w[order]) < 0, -1, 1)
        flat = NUFFT(xp.asarray(points)[order] * sign[:, None], depth.shape, eps)
        w = xp.where(sign * w <= most, w, np.nan)
        places, ramp = (sign * w - least) * per_w, (depth - middle) / (per_w or 1)
        screen = np.exp(1j * least * (depth - middle)) / semicircle_transform(ramp, width)
        planes = np.arange(-(width // 2), math.ceil(count - width / 2) + 1)
        windows = _windows(planes, None if xp is jnp else places, width, len(w), depth.size)
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        arrays = {
            "places": places,
            "factors": xp.exp(1j * sign * w * middle),
            "is_mirrored": sign < 0,
        }
        arrays |= {"order": order, "rank": rank, "ramp": ramp, "screen": screen}
        assign(self, **jax.tree.map(jnp.asarray, arrays), flat=flat, windows=windows, width=width)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.flat.shape

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        image = x * self.screen

        def add(y: Array, plane: Array, start: Array, size: int) -> Array:
            points, weights = self._near(plane, start, size)
            seen = self._sum(image * jnp.exp(1j * plane * self.ramp), points, to_points=True)
            part = lax.dynamic_slice_in_dim(y, start, size) + weights * seen
            return lax.dynamic_update_slice_in_dim(y, part, start, 0)

        y = self._over_planes(add, jnp.zeros_like(self.factors), x) * self.factors
        return jnp.where(self.is_mirrored, y.conj(), y)[self.rank]

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the data", y, self.order.shape)
        values = jnp.where(self.is_mirrored, y[self.order], y[self.order].conj()) * self.factors

        def add(image: Array, plane: Array, start: Array, size: int) -> Array:
            points, weights = self._near(plane, start, size)
            part = weights * lax.dynamic_slice_in_dim(values, start, size)
            return image + self._sum(part, points, to_points=False) * jnp.exp(
                1j * plane * self.ramp
            )

        return (self._over_planes(add, jnp.zeros_like(self.screen), y) * self.screen).real

    def diagonal(self, weight: Array) -> Array:
        return jnp.sum(weight)

    def spectrum(self, weight: Array) -> Array:
        return circulant_spectrum(self.flat_point_spread(weight), self.shape)

    def flat_point_spread(self, weight: Array) -> Array:
        """The kernel that A^H W A would have if every w were zero."""
        return self.flat.point_spread(weight[self.order])

    def normal_operator(self, weight: Array) -> ExactNormal:
        return ExactNormal(self, weight, Convolution.of(self.flat_point_spread(weight), self.shape))

    def precise(self) -> WStack:
        return self

    def dealt(self, count: int) -> tuple[WStack, Array]:
        """As `NUFFT.dealt`. They are dealt in order of w, so all have the same planes."""
        flat, index = self.flat.dealt(count)
        each, copies = index.shape[1], lambda values: jnp.stack([values] * count)

        def shorter(windows: _Windows) -> _Windows:
            size = min(windows.size // count + 2, each)
            starts = jnp.minimum(windows.starts // count, each - size)
            return _Windows(copies(windows.planes), copies(starts), size)

        own = {name: getattr(self, name)[index] for name in ("places", "factors", "is_mirrored")}
        own |= dict.fromkeys(("order", "rank"), copies(jnp.arange(each)))
        own |= {"ramp": copies(self.ramp), "screen": copies(self.screen)}
        stacked = replace(self, **own, flat=flat, windows=tuple(map(shorter, self.windows)))
        return stacked, jnp.where(index < 0, -1, self.order[index])

    def _near(self, plane: Array, start: Array, size: int) -> tuple[tuple[Array, Array], Array]:
        cut = lambda values: lax.dynamic_slice_in_dim(values, start, size)
        distance = cut(self.places) - plane
        weights = jnp.where(jnp.abs(distance) < self.width / 2, semicircle(distance, self.width), 0)
        return (cut(self.flat.points), cut(self.flat.low)), weights

    def _sum(self, values: Array, points: tuple[Array, Array], to_points: bool) -> Array:
        return nufft(values, *points, shape=self.shape, eps=self.flat.eps, to_points=to_points)

    def _over_planes(self, add: Any, total: Array, given: Array) -> Array:
        total = vary_like(total, self, given)
        for windows in self.windows:
            step = lambda total, each, size=windows.size: (add(total, *each, size), None)
            total = lax.scan(jax.checkpoint(step), total, (windows.planes, windows.starts))[0]
        return total


@pytree
class ExactNormal:
    """A^H W A by a pass over the samples, with the convolution that comes near it."""

    operator: Any
    weight: Array
    approximation: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.operator.shape

    def __call__(self, x: Array) -> Array:
        return self.operator.adjoint(self.weight * self.operator.forward(x))


def _width(eps: float) -> int:
    if not 1e-12 <= eps < 1:
        raise ValueError(f"eps must be between 1e-12 and 1, not {eps}")
    return math.ceil(-math.log10(eps)) + 1


def _windows(planes: np.ndarray, places: Any, width: int, count: int, pixels: int) -> Any:
    starts, ends = np.zeros_like(planes), np.full_like(planes, count)
    if places is not None:
        starts, ends = np.searchsorted(places, [planes - width / 2, planes + width / 2])
    planes, starts, needs = (a[ends > starts] for a in (planes, starts, ends - starts))
    # Under this, the FFT costs more than the samples.
    sizes = np.maximum(needs, pixels // 4 + 1000)
    sizes = np.minimum(np.ceil(1.3 ** np.ceil(np.log(sizes) / np.log(1.3))).astype(int), count)
    starts = np.minimum(starts, count - sizes)
    return tuple(
        _Windows(jnp.asarray(planes[sizes == n], float), jnp.asarray(starts[sizes == n]), int(n))
        for n in np.unique(sizes)
    )
