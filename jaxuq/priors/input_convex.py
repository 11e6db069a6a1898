"""A prior that is a deep network, and convex in the image (Amos, Xu and Kolter 2017)."""

import itertools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.checks import as_shape, require_plane
from jaxuq.core.protocols import Observation, Shape
from jaxuq.core.pytree import assign, pytree, replace, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import Conv, generator
from jaxuq.priors.filter_bank import FilterBank, from_tiles, total_power
from jaxuq.priors.learned import LearnedPrior, Tuner

SIZE = 5  # of the first layer's filters


@pytree
class InputConvexNetwork(LearnedPrior):
    """Trainable weights that `adapt` turns into a convex prior for an observation.

    g(x) = sum of z_n, with z_1 = |filters * x| and z_(k+1) = relu(W_k * z_k + b_k) (Amos, Xu and
    Kolter 2017). The absolute value and the ReLU are smoothed, and the 3 x 3 kernels W are
    positive, so g is convex whatever the weights. Unlike a ridge prior it can charge for features
    jointly, as total variation does.

    Args:
        widths: The channels of each z.
        nonnegative: Whether to restrict the prior to x >= 0.
    """

    filters: Array
    layers: list[Conv]  # with the logarithms of the kernels
    tuner: Tuner
    nonnegative: bool = static()
    trained: Trained = static()

    def __init__(
        self, key: Array, widths: Sequence[int] = (16, 16, 16), nonnegative: bool = False
    ) -> None:
        widths = as_shape(widths, "widths")
        rng = generator(key)
        filters = rng.standard_normal((widths[0], SIZE, SIZE), np.float32) / SIZE
        layers = [Conv(rng, a, b, 3, gain=3) for a, b in itertools.pairwise(widths)]
        assign(self, filters=jnp.asarray(filters), layers=layers, tuner=Tuner(rng, widths[0] + 1))
        assign(self, nonnegative=nonnegative, trained=Trained())

    def _in_noise_units(self, obs: Observation) -> ConvexNetworkPrior:
        factors = self.tuner(obs)
        filters = self.filters - self.filters.mean(axis=(1, 2), keepdims=True)
        share = lambda kernel: jnp.exp(3 * kernel) / np.prod(kernel.shape[:3])
        layers = [replace(layer, kernel=share(layer.kernel)) for layer in self.layers]
        return ConvexNetworkPrior(filters * factors[1:, None, None], layers, factors[0])


@pytree
class ConvexNetworkPrior:
    """What `InputConvexNetwork.adapt` gives. Its layers' kernels are positive."""

    filters: Array
    layers: list[Conv]
    strength: Array
    is_convex: ClassVar[bool] = True

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    @jax.jit
    def terms(self, x: Array) -> Array:
        require_plane(x.shape)
        features = _size(from_tiles(FilterBank.of(self.filters)(x), x.shape))
        for layer in self.layers:
            features = _ramp(layer(features))
        return self.strength * features.mean(axis=-1)

    @jax.jit
    def gradient(self, x: Array) -> Array:
        return jax.grad(self.potential)(x)

    def curvature(self, shape: Shape) -> Array:
        # Each activation adds its second derivative, times how much the potential depends on it,
        # times the squared norm of the layers before it. All slopes are at most 1.
        sums = [layer.kernel.sum(axis=(0, 1)) for layer in self.layers]
        width = len(self.layers[-1].bias if self.layers else self.filters)
        dependence, bend = jnp.full(width, self.strength / width), jnp.zeros(())
        for matrix in reversed(sums):
            bend = (bend + dependence.max() / 2) * matrix.sum(0).max() * matrix.sum(1).max()
            dependence = jnp.sum(matrix * dependence, axis=1)
        return total_power(self.filters, dependence + bend, shape)

    def adapt(self, obs: Observation) -> ConvexNetworkPrior:
        return self

    def rescale(self, s: ArrayLike) -> ConvexNetworkPrior:
        return replace(self, filters=self.filters * s)


def _ramp(x: Array) -> Array:
    """A smooth ReLU through 0."""
    return (x + _size(x)) / 2


def _size(x: Array) -> Array:
    """A smooth absolute value."""
    return jnp.sqrt(1 + x**2) - 1
