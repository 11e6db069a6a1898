"""Running summaries of chains, in memory that does not grow with their length."""

from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import divide, root
from jaxuq.core.pytree import pytree, replace
from jaxuq.core.results import Draws

LADDER = np.sinh(np.linspace(-4, 4, 49, dtype=np.float32))  # in SDs, for quantiles


@pytree
class Moments:
    """Of each half of each chain, by Welford's method: (halves, 2, *image).

    The second axis has the image's distance from a reference, and the size of that distance, which
    tells chains apart that differ only in their spread (Vehtari et al. 2021).
    """

    unit: Array  # of the distances
    count: Array  # in each half
    means: Array
    squares: Array  # the sums, about the means

    def add(self, distances: Array) -> Moments:
        values, count = jnp.stack([distances, jnp.abs(distances)], axis=1), self.count + 1
        means = self.means + (values - self.means) / count
        squares = self.squares + ((values - self.means).conj() * (values - means)).real
        return Moments(self.unit, count, means, squares)

    def joined(self) -> Moments:
        """Of several, stacked along a first axis, with the same reference and count."""
        means, squares = (a.reshape(-1, *a.shape[2:]) for a in (self.means, self.squares))
        return Moments(self.unit[0], self.count[0], means, squares)

    @property
    def variance(self) -> Array:
        total = self.squares[:, 0].mean(axis=0) + self.count * self.means[:, 0].var(axis=0)
        return total / (self.count - 1 / len(self.means))

    @property
    def r_hat(self) -> Array:
        """Split R-hat of each pixel, or that of its spread if it is larger."""
        within = self.squares.mean(axis=0) / (self.count - 1)
        ratio = 1 - 1 / self.count + self.means.var(axis=0, ddof=1) / within
        return jnp.sqrt(ratio.max(axis=0))

    @property
    def ess(self) -> Array:
        """From the scatter between the halves' means, so each pixel's is rough."""
        halves = len(self.means)
        # Times the median of chi-squared over its mean, so that the median pixel's is unbiased.
        factor = halves * (1 - 2 / (9 * (halves - 1))) ** 3
        return factor * divide(self.variance, self.means[:, 0].var(axis=0, ddof=1))

    @property
    def is_mixed(self) -> Array:
        """Whether the typical pixel and the worst hundredth agree, allowing for short chains."""
        excess = self.r_hat**2 - 1
        typical, worst = (excess <= a + b / self.count for a, b in ((0.1, 3), (0.2, 20)))
        return (typical.mean() >= 0.5) & (worst.mean() >= 0.99)


@pytree
class Histogram:
    """How many states lay under each rung of a ladder about the reference, for each pixel."""

    scale: Array
    counts: Array  # (rungs, *image)

    @classmethod
    def empty(cls, scale: Array) -> Histogram:
        return cls(scale, jnp.zeros((len(LADDER), *scale.shape), jnp.int32))

    def add(self, distances: Array) -> Histogram:
        rungs = LADDER.reshape(-1, *[1] * self.scale.ndim)
        return replace(self, counts=sum((d / self.scale <= rungs for d in distances), self.counts))

    def distances(self, ranks: Array) -> Array:
        """Those under which so many states lay."""
        counts = self.counts.reshape(len(LADDER), -1).astype(self.scale.dtype)
        rungs = jax.vmap(jnp.interp, (None, 1, None), 1)(ranks, counts, LADDER)
        return self.scale * rungs.reshape(-1, *self.scale.shape)


@pytree
class Chains(Draws):
    """Draws whose `center`, `sd` and `quantiles` come from every recorded state, kept or not."""

    _: KW_ONLY
    quantiles: Array | None  # one image for each that was asked for
    moments: Moments

    @property
    def sd(self) -> Array:
        """The standard deviation of each pixel."""
        return self.moments.unit * root(self.moments.variance)

    @property
    def r_hat(self) -> Array:
        """Split R-hat of each pixel, or of its spread if that is larger (Vehtari et al. 2021)."""
        return self.moments.r_hat

    @property
    def ess(self) -> Array:
        """The effective sample size of each pixel."""
        return self.moments.ess
