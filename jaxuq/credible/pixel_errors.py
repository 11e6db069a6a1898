"""Errors at each scale, by wavelet thresholding (Liaudat et al. 2024)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxuq.core.arrays import vary_like
from jaxuq.core.pytree import pytree
from jaxuq.core.status import Status
from jaxuq.credible.region import Region, require_region
from jaxuq.priors.daubechies import compose, decompose
from jaxuq.priors.wavelet import WaveletPrior

BISECTIONS = 28
LOWEST = 1e-9  # times the largest coefficient


@pytree
class PixelErrors:
    """What the MAP image loses when its wavelet coefficients up to `threshold` are removed.

    `scales` has a map for each level, finest first, and one for the smooth coefficients. `total` is
    their sum, but never more than the image where that must be positive.
    """

    total: Array
    scales: Array
    threshold: Array
    status: Status


def pixel_errors(region: Region, order: int = 8, levels: int = 4) -> PixelErrors:
    """Remove the small wavelet coefficients of the MAP image, for as long as it stays credible.

    The threshold is the largest found with U(thresholded image) - U(MAP image) within the region's
    allowance (Liaudat et al. 2024). `order` and `levels` are as for `WaveletPrior`. The maps show
    where, and at what scale, the image is uncertain. They carry no guarantee.
    """
    require_region(region)
    WaveletPrior(order=order, levels=levels)  # checks them
    return _errors(region, order, levels)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _errors(region: Region, order: int, levels: int) -> PixelErrors:
    def removed(center: Array, bands: list[Array], threshold: Array) -> tuple[Array, list[Array]]:
        small = [jnp.where(jnp.abs(band) <= threshold, band, 0) for band in bands]
        total = compose(small, order)
        return jnp.minimum(total, center) if region.problem.positive else total, small

    bands = decompose(region.center, order, levels)
    fixed, fixed_bands = lax.stop_gradient((region, bands))

    def bisect(_: int, ends: Array) -> Array:
        # U jumps and need not rise steadily, so the lower end is always one that was tried.
        middle = jnp.sqrt(jnp.maximum(ends[0], LOWEST * top)) * jnp.sqrt(ends[1])
        lost, _small = removed(fixed.center, fixed_bands, middle)
        is_inside = fixed.excess_after(-lost) <= fixed.allowance
        return ends.at[1 - is_inside].set(middle)

    top = 2 * jnp.stack([jnp.abs(b).max() for b in fixed_bands]).max()
    threshold = lax.fori_loop(0, BISECTIONS, bisect, vary_like(top * jnp.arange(2), fixed))[0]
    total, small = removed(region.center, bands, threshold)
    alone = lambda chosen: compose([c * band for c, band in zip(chosen, small, strict=True)], order)
    scales = lax.map(alone, jnp.eye(levels + 1))
    unit = region.unit
    return PixelErrors(unit * total, unit * scales, unit * threshold, region.status)
