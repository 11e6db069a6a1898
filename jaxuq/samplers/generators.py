"""Networks that turn an observation and random noise into one posterior draw."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree
from jaxuq.core.trained import Frozen
from jaxuq.networks.layers import (
    Conv,
    Readout,
    enlarge,
    fold,
    generator,
    positive,
    saturate,
    smooth,
    unfold,
)
from jaxuq.networks.unet import UNet
from jaxuq.reconstructors.gradients import Weighting
from jaxuq.reconstructors.gunet import GUNet, Point, State
from jaxuq.reconstructors.learned import in_noise_units
from jaxuq.reconstructors.post_processing import PostProcessing
from jaxuq.reconstructors.wiener_unet import WienerUNet
from jaxuq.samplers.gaussian import perturbation

Draw = Callable[[Array], Array]

# For each field of noise: the slope of its prior's spectrum, and the noise's variance over its own.
COLOURS = ((0, 1e-2), (1, 1e-3), (1, 1.0), (2, 1e-2), (2, 30.0), (3, 1.0))
KNEE = 1 / 32  # cycles per pixel, under which those spectra are flat
GAIN = 0.1  # of each field, times the local contrast, before anything is learned


@pytree
class Noise:
    """Random fields, each the error of a Gaussian posterior under another prior.

    So they lie mostly where the instrument does not see. The network chooses how much of each a
    pixel gets.
    """

    colours: Array
    enter: Conv
    gains: Readout

    def __init__(self, key: Array, width: int) -> None:
        rng, (slopes, ratios) = generator(key), np.transpose(COLOURS)
        assign(self, colours=jnp.asarray([slopes, np.log(ratios)], jnp.float32))
        assign(self, enter=Conv(rng, 4 * len(COLOURS), width, gain=0.1))
        assign(self, gains=Readout(rng, width, len(COLOURS)))

    def source(self, obs: Observation) -> Draw:
        """`key -> (rows, columns, fields)`, each of rms 1."""
        rows, cols = np.fft.fftfreq(obs.shape[0])[:, None], np.fft.rfftfreq(obs.shape[1])
        falling = -np.log1p((rows**2 + cols**2) / KNEE**2).astype(np.float32)
        slope, log_ratio = self.colours[..., None, None]
        mean = lambda x: jnp.mean(x, axis=(1, 2), keepdims=True)
        prior = jnp.exp(slope * falling)
        prior /= mean(prior)
        variance = prior / (1 + obs.spectrum()[:, : len(cols)] * prior * jnp.exp(-log_ratio))
        filters = jnp.sqrt(variance / mean(variance))

        def draw(key: Array) -> Array:
            white = jax.random.normal(key, (len(COLOURS), *obs.shape), filters.dtype)
            return jnp.moveaxis(jnp.fft.irfft2(jnp.fft.rfft2(white) * filters, obs.shape), 0, -1)

        return draw

    def sizes(self, features: Array, unit: Array, shape: tuple[int, ...]) -> Array:
        return GAIN * enlarge(unit, shape)[..., None] * positive(self.gains(features, shape))


class Generator:
    """Called as `generator(key, obs)`. `given(obs)` does once what all its draws share."""

    def __call__(self, key: Array, obs: Observation) -> Array:
        return self.given(obs)(key)

    def given(self, obs: Observation) -> Draw:
        """The function `key -> one draw`, with the work that all draws share done once."""
        draw = self._given(*in_noise_units(obs))
        return lambda key: obs.noise * draw(key)

    def _given(self, obs: Observation, dirty: Array) -> Draw:
        raise NotImplementedError


@pytree
class GUNetGenerator(Generator):
    """The generator of RI-GAN (Mars et al.), from a trained `GUNet`.

    That network, which stays as it is, makes the image once. Each draw adds noise to it and takes
    `passes` more of a copy, which learns to make the result a sky that fits the data.
    """

    trunk: Frozen
    refiner: GUNet
    noise: Noise

    def __init__(self, key: Array, gunet: GUNet, passes: int = 3) -> None:
        _require(gunet, GUNet)
        refiner = gunet.with_passes(passes).with_polish(gunet.polish * 2 // 3)
        assign(self, trunk=Frozen(gunet), refiner=refiner)
        assign(self, noise=Noise(key, gunet.unet.widths[0]))

    def _given(self, obs: Observation, dirty: Array) -> Draw:
        trunk: GUNet = self.trunk.value
        weighting = Weighting.of(obs, dirty, trunk.damping)
        start = trunk.start(Point(jnp.zeros_like(dirty), weighting(dirty)))
        at = lambda image: Point(image, weighting(obs.residual(image)))
        state = trunk.advance(obs, weighting, start)[0]
        state = state._replace(point=at(trunk.finish(obs, state.point.image)))
        features, contrast, _ = self.refiner.look(weighting, weighting.summary(obs.shape), state)
        sizes, source = self.noise.sizes(features, contrast, obs.shape), self.noise.source(obs)

        def draw(key: Array) -> Array:
            fields = source(key)
            image = state.point.image + jnp.sum(sizes * fields, axis=-1)
            image = jax.nn.relu(image) if trunk.nonnegative else image
            memory = saturate(features) + self.noise.enter(fold(fields))
            noisy = State(at(image), state.point.image, memory)
            end, _ = self.refiner.advance(obs, weighting, noisy)
            return self.refiner.finish(obs, end.point.image)

        return draw


@pytree
class UNetGenerator(Generator):
    """The generator of MM-GAN (Whitney et al.): a `PostProcessing` U-Net that is given noise.

    A draw is N(dirty, z) + gains z, for random fields z and gains that the network sets at each
    pixel.
    """

    network: PostProcessing
    noise: Noise

    def __init__(self, key: Array, network: PostProcessing) -> None:
        _require(network, PostProcessing)
        assign(self, network=network, noise=Noise(key, network.unet.widths[0]))

    def _given(self, obs: Observation, dirty: Array) -> Draw:
        source = self.noise.source(obs)

        def draw(key: Array) -> Array:
            fields = source(key)
            image, features, size = self.network.look(obs, dirty, self.noise.enter(fold(fields)))
            image += jnp.sum(self.noise.sizes(features, size, obs.shape) * fields, axis=-1)
            return jax.nn.relu(image) if self.network.nonnegative else image

        return draw


@pytree
class WienerGenerator(Generator):
    """The generator of MM-GAN (Whitney et al.) for random fields, from a trained `WienerUNet`.

    That network, which stays as it is, makes the mean once. The noise of each draw is the error of
    a Gaussian posterior, so it knows the mask already, and a small U-Net turns it into peaks and
    voids. `widths` are that U-Net's channels at each scale.
    """

    trunk: Frozen
    enter: Conv
    unet: UNet
    leave: Conv

    def __init__(self, key: Array, network: WienerUNet, widths: tuple[int, ...] = (32, 48)) -> None:
        _require(network, WienerUNet)
        rng, inputs = generator(key), network.unet.widths[0] + 12
        assign(self, trunk=Frozen(network), enter=Conv(rng, inputs, widths[0]))
        assign(self, unet=UNet(rng, widths), leave=Conv(rng, widths[0], 8, gain=0))

    def _given(self, obs: Observation, dirty: Array) -> Draw:
        mean, features, wiener = self.trunk.value.look(obs, dirty)
        known = [saturate(features), fold(jnp.arcsinh(mean / wiener.unit))]

        def draw(key: Array) -> Array:
            error = wiener(perturbation(key, obs, wiener.precision)) / wiener.unit
            inputs = jnp.concatenate([*known, fold(error), fold(smooth(smooth(error)))], axis=-1)
            head = unfold(0.3 * self.leave(self.unet(self.enter(inputs))), obs.shape)
            return mean + wiener.unit * (positive(head[..., 0]) * error + head[..., 1])

        return draw


def _require(network: Any, kind: type) -> None:
    if not isinstance(network, kind):
        raise TypeError(
            f"this generator is made from a {kind.__name__}, not {type(network).__name__}"
        )
