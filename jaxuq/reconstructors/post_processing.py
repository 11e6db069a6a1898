"""One pass of a U-Net over the dirty image."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import Conv, fold, generator, saturate, smooth, unfold
from jaxuq.networks.unet import WIDTHS, UNet
from jaxuq.reconstructors.gradients import FILTERS, Weighting, initial_damping
from jaxuq.reconstructors.learned import Learned


@pytree
class PostProcessing(Learned):
    """A U-Net from the dirty image, under three weightings, to the image.

    x = N(dirty), for a U-Net N (Ronneberger, Fischer and Brox 2015). `widths` are its channels at
    each scale, finest first, and `nonnegative` clips the image at 0. It never asks the operator how
    its answer fits the data, so it shows what the physics buys.
    """

    damping: Array
    enter: Conv
    unet: UNet
    leave: Conv
    nonnegative: bool = static()
    trained: Trained = static()

    def __init__(
        self, key: Array, widths: Sequence[int] = WIDTHS, nonnegative: bool = False
    ) -> None:
        rng = generator(key)
        assign(self, unet=UNet(rng, widths), damping=initial_damping())
        assign(self, enter=Conv(rng, 4 * FILTERS + 2, widths[0]))
        assign(self, leave=Conv(rng, widths[0], 4 * (FILTERS + 1), gain=0))
        assign(self, nonnegative=nonnegative, trained=Trained())

    def _iterates(self, obs: Observation, dirty: Array) -> Array:
        image = self.look(obs, dirty)[0]
        return (jax.nn.relu(image) if self.nonnegative else image)[None]

    def look(self, obs: Observation, dirty: Array, extra: ArrayLike = 0) -> tuple[Array, ...]:
        """The signed image, the last features and their unit, with `extra` added to the first."""
        weighting = Weighting.of(obs, dirty, self.damping)
        images = [*map(fold, weighting(dirty))]
        power = smooth(jnp.mean(images[1] ** 2, axis=-1))
        size = jnp.sqrt(power + weighting.noise**2)[..., None]
        levels = jnp.log(size / weighting.noise) / 2 - 1, jnp.log(size / size.max()) + 1
        inputs = jnp.concatenate([*(saturate(x / size) for x in images), *levels], axis=-1)
        features = self.unet(self.enter(inputs) + extra)
        free, *gates = jnp.split(0.3 * self.leave(features), FILTERS + 1, -1)
        image = images[1] / weighting.gains[1] + size * free
        image += sum(g * x for g, x in zip(gates, images, strict=True))
        return unfold(image, obs.shape)[..., 0], features, size
