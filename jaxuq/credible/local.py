"""Local credible intervals (Cai, Pereyra and McEwen 2018), for all blocks at once."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, filter_image, place, window
from jaxuq.core.backend import map_images
from jaxuq.core.checks import require_count, require_plane
from jaxuq.core.protocols import Line, LocalPrior, Observation, Prior
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.core.results import Interval
from jaxuq.core.status import Status
from jaxuq.credible.crossing import last_crossing
from jaxuq.credible.region import Region, convex_map, credible_region, require_level, require_region
from jaxuq.priors.lines import lines
from jaxuq.reconstructors.map import MAP

REACH = 16  # about how many pixels a block's neighbourhood adds to its side


@pytree
class LocalCredible:
    """The Uncertainty that `local_intervals` gives, from the MAP image under a convex prior.

    The method is that of Cai, Pereyra and McEwen (2018). `block` is the side of a square, in
    pixels. The other arguments are those of `credible_region`, and so are its errors. It ignores
    the key.
    """

    method: MAP
    block: int = static()
    alpha: float = static()
    threshold: str = static()

    def __init__(
        self, prior: Prior | MAP, block: int = 1, alpha: float = 0.01, *, threshold: str = "pereyra"
    ) -> None:
        require_count("block", block)
        require_level(alpha, threshold)
        assign(self, method=convex_map(prior), block=int(block))
        assign(self, alpha=float(alpha), threshold=threshold)

    def __call__(self, key: Array, obs: Observation) -> Interval:
        require_plane(obs.shape, "LocalCredible")
        region = credible_region(self.method, obs, self.alpha, threshold=self.threshold)
        return local_intervals(region, self.block)


def local_intervals(region: Region, block: int = 1) -> Interval:
    """For each square of `block` pixels a side, the even values it can take within the region.

    They are the t for which the MAP image, with that square set to t, lies in the region (Cai,
    Pereyra and McEwen 2018). The rest of the image stays at the MAP, so this is a slice through the
    region, and not a marginal error bar. The centre is the block's mean, or the midpoint if that
    lies outside. Where no even value will do, the bounds are NaN and the status has
    `empty_interval`.
    """
    require_region(region)
    require_count("block", block)
    require_plane(region.center.shape, "local_intervals")
    return _intervals(region, tuple(min(int(block), n) for n in region.center.shape))


@functools.partial(jax.jit, static_argnames="size")
def _intervals(region: Region, size: tuple[int, ...]) -> Interval:
    shape = region.center.shape
    counts = [-(-n // side) for n, side in zip(shape, size, strict=True)]
    free, fixed = _Slices(region, size), _Slices(lax.stop_gradient(region), size)

    def ends(index: Array) -> Array:
        corner = jnp.stack(jnp.divmod(index, counts[1])) * np.array(size)
        _, line, curvature = fixed.through(corner)
        signs = np.array([-1, 1], np.float32)
        t = signs * lax.map(lambda s: last_crossing(_mirrored(line, s), curvature), signs)
        mean, line, _ = free.through(corner)
        return jnp.stack([mean, *lax.map(functools.partial(_with_derivative, line), t)])

    seen = tuple(side + REACH for side in size) if free.is_local else shape
    found = map_images(jax.checkpoint(ends), math.prod(counts), seen).T.reshape(3, *counts)
    mean, low, high = found
    if region.problem.positive:
        low, high = jnp.maximum(low, -mean), jnp.where(high < -mean, jnp.nan, high)
    is_empty = ~(low <= high)
    shift = jnp.where((low <= 0) & (high >= 0) | is_empty, 0, _middle(low, high))
    widths = jnp.where(is_empty, jnp.nan, jnp.stack([shift - low, high - shift]))
    values = region.unit * jnp.concatenate([(mean + shift)[None], widths])
    center, below, above = values.repeat(size[0], 1).repeat(size[1], 2)[:, : shape[0], : shape[1]]
    return Interval(center, below, above, region.status | Status(empty_interval=is_empty.any()))


class _Slices:
    """U along the line on which one block is even, and the rest of the image is the MAP."""

    def __init__(self, region: Region, size: tuple[int, ...]) -> None:
        obs, prior = region.problem.obs, region.problem.prior
        self.region, self.size, self.prior_lines = region, size, lines(prior, region.center)
        is_convolution = getattr(obs, "is_convolution", False)
        self.normal = (_convolution if is_convolution else _any_normal)(obs, size)
        self.is_local = is_convolution and isinstance(prior, LocalPrior)

    def through(self, corner: Array) -> tuple[Array, Line, Array]:
        """The block's mean; U less the region's limit, t from there; and its least curvature."""
        values, inside = window(self.region.center, corner, self.size)
        descent = window(self.region.descent, corner, self.size)[0]
        even = inside.astype(values.dtype)
        mean = values.sum() / even.sum()
        offset = mean * even - values
        normal_offset, normal_even = (self.normal(patch, corner) for patch in (offset, even))
        level = dot(offset, normal_offset / 2 - descent) - self.region.allowance
        tilt, curvature = dot(even, normal_offset - descent), jax.nn.relu(dot(even, normal_even))
        prior = self.prior_lines(corner, offset, even)

        def line(t: Array) -> tuple[Array, Array]:
            rise, slope = prior(t)
            return level + t * (tilt + t * curvature / 2) + rise, tilt + t * curvature + slope

        return mean, line, curvature


def _convolution(obs: Observation, size: tuple[int, ...]) -> Callable[[Array, Array], Array]:
    """`normal` within a block, which is the same for all. Two points reveal its kernel."""
    rows, cols = size
    point = lambda col: obs.normal(jnp.zeros(obs.shape, obs.dtype).at[0, col].set(1))
    lower = jnp.hstack([point(cols - 1)[:rows, : cols - 1], point(0)[:rows, :cols]])
    kernel = jnp.fft.ifftshift(jnp.vstack([lower[:0:-1, ::-1], lower]))
    response, padding = jnp.fft.fft2(kernel).real, [(0, n - 1) for n in size]
    return lambda patch, _: filter_image(jnp.pad(patch, padding), response)[:rows, :cols]


def _any_normal(obs: Observation, size: tuple[int, ...]) -> Callable[[Array, Array], Array]:
    def normal(patch: Array, corner: Array) -> Array:
        whole = obs.normal(place(patch, corner, obs.shape))
        return window(whole, corner, size)[0]

    return normal


def _mirrored(line: Line, sign: Array) -> Line:
    def mirrored(t: Array) -> tuple[Array, Array]:
        value, slope = line(sign * t)
        return value, sign * slope

    return mirrored


def _with_derivative(line: Line, t: Array) -> Array:
    """t, with the derivatives that keep the line's value there at 0."""
    value, slope = line(jnp.where(jnp.isfinite(t), t, 0))
    return t - divide(value - lax.stop_gradient(value), lax.stop_gradient(slope))


def _middle(low: Array, high: Array) -> Array:
    """Or the one end that is finite."""
    return jnp.where(jnp.isfinite(low + high), (low + high) / 2, jnp.clip(0, low, high))
