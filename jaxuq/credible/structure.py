"""Tests of whether the data support a feature of the MAP image (Cai, Pereyra and McEwen 2018)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.checks import require_positive, require_shape
from jaxuq.core.pytree import is_traced, pytree
from jaxuq.core.status import Status
from jaxuq.credible.inpaint import inpaint
from jaxuq.credible.region import Region, require_region


@pytree
class Verdict:
    """The `surrogate` image without the feature, and how far its U is over the MAP image's."""

    surrogate: Array
    excess: Array
    allowance: Array
    status: Status

    @property
    def supported(self) -> Array:
        """Whether the surrogate lies outside the region. If not, that is no evidence either way."""
        return (self.excess > self.allowance) & self.status.ignoring_range().ok

    def __str__(self) -> str:
        return str(np.where(self.supported, "supported", "inconclusive"))

    def __bool__(self) -> bool:
        return bool(self.supported)


def structure_test(region: Region, mask: Any, *, blur: float | None = None) -> Verdict:
    """Is the image still credible without what lies in `mask`?

    The feature is supported if a surrogate without it has U(surrogate) - U(MAP image) over the
    region's allowance (Cai, Pereyra and McEwen 2018).

    By default the prior fills the mask in from its surroundings, which tests whether anything is
    there. With `blur`, the SD of a Gaussian in pixels, the mask is blurred, which tests its detail.
    `jaxuq.radio.sky_mask` makes a mask from a region of the sky.

    Raises:
        MethodFailed: The inpainting failed. Under a JAX transformation only the status says so.
    """
    require_region(region)
    require_shape("the mask", mask, region.center.shape)
    require_positive(blur=blur)
    require_shape("blur, in pixels,", 0 if blur is None else blur, ())
    if not is_traced(mask) and not (np.isin(mask, (0, 1)).all() and np.any(mask)):
        raise ValueError("the mask must hold only True and False, and at least one True")
    if blur is None and region.problem.prior is None:
        raise ValueError("a flat prior cannot fill a mask in: give a blur, or use another prior")
    verdict = _test(region, jnp.asarray(mask, bool), blur)
    if not is_traced(verdict):
        verdict.status.ignoring_range().check()
    return verdict


@jax.jit
def _test(region: Region, mask: Array, blur: Array | None) -> Verdict:
    if blur is None:
        filled, status = inpaint(region.problem, region.center, mask)
    else:
        filled, status = _blurred(region.center, blur), Status()
    move = jnp.where(mask, filled - region.center, 0)
    excess = region.excess_after(move)
    status |= region.status | Status.of(excess)
    surrogate = (region.center + move) * region.unit
    return Verdict(surrogate, excess, jnp.float32(region.allowance), status)


def _blurred(x: Array, sd: Array) -> Array:
    """At the edges, the weighted mean of the pixels that exist."""
    for n in x.shape:
        weights = jnp.exp(-0.5 * ((jnp.arange(n)[:, None] - jnp.arange(n)) / sd) ** 2)
        x = jnp.tensordot(x, weights / weights.sum(axis=0), (0, 0), precision="highest")
    return x
