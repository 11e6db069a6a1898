"""Error bars bound to their calibration."""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.protocols import Observation, Uncertainty
from jaxuq.core.pytree import pytree, static
from jaxuq.core.results import Interval


@pytree
class BandScales:
    """A factor on the widths for each band of estimated brightness."""

    edges: Array  # between the bands, in units of the noise
    scales: Array

    def __call__(self, interval: Interval, noise: Array) -> Interval:
        scale = self.scales[band_of(interval.center, noise, self.edges)]
        below, above = scale * interval.below, scale * interval.above
        return Interval(interval.center, below, above, interval.status)

    @staticmethod
    def score(interval: Interval, truth: Array, noise: Array) -> Array:
        """The least of `scales` that would cover each true value."""
        return interval.score(truth)


@pytree
class BandOffsets:
    """An amount added to the widths in each band: conformalised quantile regression.

    It is in units of the noise, and may be negative (Romano, Patterson and Candes 2019).
    """

    edges: Array
    offsets: Array

    def __call__(self, interval: Interval, noise: Array) -> Interval:
        offset = noise * self.offsets[band_of(interval.center, noise, self.edges)]
        below, above = (jax.nn.relu(width + offset) for width in (interval.below, interval.above))
        return Interval(interval.center, below, above, interval.status)

    @staticmethod
    def score(interval: Interval, truth: Array, noise: Array) -> Array:
        return jnp.maximum(interval.lower - truth, truth - interval.upper) / noise


Adjustment = BandScales | BandOffsets


@pytree
class Guarantee:
    """What a calibration promises, and for what. `str` puts it in words."""

    separate: Array  # for each edge, whether the bands it divides were calibrated separately
    source: Array  # pixels truly brighter than this times the noise are covered too; may be inf
    noise: Array  # of the instrument
    dof: Array
    edges: tuple[float, ...] = static()
    shape: tuple[int, ...] = static()
    images: int = static()
    rule: str = static()
    population: str = static()
    failures: ArrayLike = 0  # images on which the method failed; they count as wholly missed
    remark: str = static(default="")

    def __str__(self) -> str:
        edges = [f"{edge:g}" for edge in np.compress(self.separate, self.edges)]
        places = [
            f"in each band of estimated brightness (divided at {', '.join(edges)} times the noise)"
            if edges
            else "over all values"
        ]
        if 0 < self.source < np.inf:
            places.append(f"on pixels truly brighter than {self.source:g} times the noise")
        each = " That is promised for each group separately." if edges or len(places) > 1 else ""
        failed = f" The method failed on {self.failures}, which widens them." * bool(self.failures)
        instrument = f" ({self.dof} real measurements, noise {self.noise:.3g})" * bool(self.dof)
        return (
            f"The intervals cover the truth {self.rule}, {' and '.join(places)}.{each} It holds "
            f"for images drawn like {self.population} ({self.images} were used), seen through the "
            f"same instrument{instrument}.{self.remark}{failed}"
        )


@pytree
class Calibrated:
    """An Uncertainty whose widths were adjusted by `calibrate`."""

    method: Uncertainty
    adjustment: Adjustment
    guarantee: Guarantee
    target: Callable[[Array], Array] | None  # what the intervals are for, if not the image

    def __call__(self, key: Array, obs: Observation) -> Interval:
        if obs.shape != self.guarantee.shape:
            raise ValueError(f"calibrated for images of {self.guarantee.shape}, not {obs.shape}")
        # Not one jit: the method's program, compiled during calibration, is used again.
        return _adjust(self.adjustment, self.method(key, obs), obs.noise)


def band_of(values: Array, noise: Array, edges: Array) -> Array:
    """How many of `edges` the magnitude of each value exceeds, in units of the noise."""
    return jnp.sum(jnp.abs(values / noise)[..., None] > edges, axis=-1)


def named_bands(levels: np.ndarray, edges: Sequence[float]) -> dict[str, np.ndarray]:
    """A mask for each band, of values in units of the noise."""
    pairs = itertools.pairwise((0, *edges, np.inf)) if len(edges) else ()
    band = np.digitize(levels, edges, right=True)
    return {f"{low:g} to {high:g} x noise": band == i for i, (low, high) in enumerate(pairs)}


@jax.jit
def _adjust(adjustment: Adjustment, interval: Interval, noise: Array) -> Interval:
    return adjustment(interval, noise)
