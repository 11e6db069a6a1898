"""Four ways to learn an interval for each pixel (Angelopoulos et al. 2022).

A head turns `size` outputs of a network into a centre and two half-widths, and scores them against
the true value. Outputs lie along the last axis. Zeros give widths of about `WIDTH`.
"""

from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.checks import require_count, require_probability
from jaxuq.core.pytree import pytree, static
from jaxuq.networks.layers import positive

WIDTH = 0.3
REACH, FINEST = 30.0, 0.02  # of the softmax's bins, which are even in arcsinh(value / FINEST)

Bars = tuple[Array, Array, Array]


class Head(Protocol):
    @property
    def size(self) -> int: ...

    def bars(self, outputs: Array, /) -> Bars:
        """The centre, and the widths below and above it."""

    def loss(self, outputs: Array, truth: Array, /) -> Array: ...


@pytree
class ResidualHead:
    """The mean c, and the mean absolute error u about it.

    The loss is (x - c)^2 + (u - |x - c|)^2 (Angelopoulos et al. 2022).
    """

    size: ClassVar[int] = 2

    def bars(self, outputs: Array) -> Bars:
        """The centre, and the widths below and above it."""
        width = WIDTH * positive(outputs[..., 1])
        return WIDTH * outputs[..., 0], width, width

    def loss(self, outputs: Array, truth: Array) -> Array:
        """The loss of each pixel."""
        center, width, _ = self.bars(outputs)
        return (truth - center) ** 2 + (width - lax.stop_gradient(jnp.abs(truth - center))) ** 2


@pytree
class GaussianHead(ResidualHead):
    """The mean c and the SD u of a Gaussian, by its likelihood.

    The loss is ln u + (x - c)^2 / (2 u^2) (Angelopoulos et al. 2022).
    """

    def loss(self, outputs: Array, truth: Array) -> Array:
        """The loss of each pixel."""
        center, width, _ = self.bars(outputs)
        return jnp.log(width) + ((truth - center) / width) ** 2 / 2


@pytree
class QuantileHead:
    """The mean, and the alpha / 2 and 1 - alpha / 2 quantiles by the pinball loss.

    For the quantile q at level t that is max(t (x - q), (t - 1) (x - q)) (Angelopoulos et al.
    2022). They are kept on either side of the mean, so they cannot cross.
    """

    alpha: float = static(default=0.1)
    size: ClassVar[int] = 3

    def __post_init__(self) -> None:
        require_probability(alpha=self.alpha)

    def bars(self, outputs: Array) -> Bars:
        """The centre, and the widths below and above it."""
        widths = WIDTH * positive(outputs[..., 1:])
        return WIDTH * outputs[..., 0], widths[..., 0], widths[..., 1]

    def loss(self, outputs: Array, truth: Array) -> Array:
        """The loss of each pixel."""
        center, below, above = self.bars(outputs)
        error, tail = truth - center, self.alpha / 2
        pinball = lambda miss: jnp.maximum(-tail * miss, (1 - tail) * miss) / tail
        fixed = lax.stop_gradient(error)
        # The width depends on the data alone, so dividing by it moves no minimum.
        squared = error**2 / lax.stop_gradient(below + above + WIDTH)
        return squared + pinball(fixed - above) + pinball(-fixed - below)


@pytree
class SoftmaxHead:
    """A histogram of `size` bins, by cross-entropy. Its median and quantiles are the bars.

    The loss is -ln p of the bin that holds the truth (Angelopoulos et al. 2022). The bars run from
    the alpha / 2 to the 1 - alpha / 2 quantile.
    """

    alpha: float = static(default=0.1)
    size: int = static(default=50)

    def __post_init__(self) -> None:
        require_probability(alpha=self.alpha)
        require_count("size", self.size, 2)

    def bars(self, outputs: Array) -> Bars:
        """The centre, and the widths below and above it."""
        mass = jax.nn.softmax(outputs)
        before = jnp.cumsum(mass, axis=-1) - mass

        def quantile(level: float) -> Array:
            filled = jnp.clip((level - before) / jnp.maximum(mass, 1e-9), 0, 1)
            return -REACH + jnp.sum(filled * np.diff(self._edges), axis=-1)

        low, center, high = map(quantile, (self.alpha / 2, 0.5, 1 - self.alpha / 2))
        return center, center - low, high - center

    def loss(self, outputs: Array, truth: Array) -> Array:
        """The loss of each pixel."""
        index = jnp.sum(truth[..., None] > self._edges[1:-1], axis=-1)
        return -jnp.sum(jax.nn.one_hot(index, self.size) * jax.nn.log_softmax(outputs), axis=-1)

    @property
    def _edges(self) -> np.ndarray:
        even = np.linspace(-1, 1, self.size + 1) * np.arcsinh(REACH / FINEST)
        return (FINEST * np.sinh(even)).astype(np.float32)
