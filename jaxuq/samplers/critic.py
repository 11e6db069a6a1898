"""The critic of a conditional Wasserstein GAN."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from jaxuq.core.protocols import Observation, dirty_image
from jaxuq.core.pytree import assign, pytree
from jaxuq.networks.layers import Conv, fold, generator, smooth
from jaxuq.networks.unet import UNet
from jaxuq.reconstructors.gradients import Weighting, initial_damping


@pytree
class Critic:
    """`critic(encode(image), condition)` is higher for a true sky than for a generated one.

    It is the U-Net critic of a conditional Wasserstein GAN (Bendel, Ahmad and Schniter 2023), with
    `widths` channels at each scale.
    """

    enter: Conv
    unet: UNet
    leave: Conv

    def __init__(self, key: Array, widths: Sequence[int] = (32, 32, 32)) -> None:
        rng = generator(key)
        assign(self, unet=UNet(rng, widths), enter=Conv(rng, 12, widths[0]))
        assign(self, leave=Conv(rng, widths[0], 1))

    @staticmethod
    def encode(obs: Observation, image: Array) -> Array:
        """What it sees of an image, and takes its gradient penalty on: the same in any units."""
        return jnp.arcsinh(jnp.stack([image, 4 * (image - smooth(image))], -1) / obs.noise)

    @staticmethod
    def condition(obs: Observation) -> Array:
        """What it sees of the data: a weighted dirty image."""
        dirty = dirty_image(obs)
        weighted = Weighting.of(obs, dirty, initial_damping())(dirty / obs.noise)[1]
        return jnp.arcsinh(weighted)[..., None]

    def __call__(self, encoded: Array, condition: Array) -> Array:
        features = self.unet(self.enter(fold(jnp.concatenate([encoded, condition], -1))))
        scores = self.leave(jax.nn.relu(features))
        return scores.sum() / scores.size**0.5  # a gradient of norm about 1, at any size
