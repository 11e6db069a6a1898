"""A U-Net that corrects the Wiener filter, as DeepMass does (Jeffrey et al. 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import filter_image, squared_frequency
from jaxuq.core.conjugate_gradients import conjugate_gradient_steps
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import assign, pytree, static
from jaxuq.core.trained import Trained
from jaxuq.networks.layers import Conv, fold, generator, pool, saturate, smooth, unfold
from jaxuq.networks.unet import WIDTHS, UNet
from jaxuq.priors.gaussian import GaussianPrior
from jaxuq.reconstructors.learned import Learned

STEPS, PROBES = 10, 3
BLURS = (1.5, 0.6, 4.0)  # pixels. The field's SD under the first is the network's unit


class Wiener(NamedTuple):
    """Multiplies by the posterior covariance, roughly. The noise is the unit."""

    obs: Observation
    precision: Array  # the prior's, of each mode
    sds: Array  # the prior's, under each blur

    @classmethod
    def of(cls, obs: Observation) -> Wiener:
        prior = getattr(obs, "prior", None)
        prior = prior if isinstance(prior, GaussianPrior) else GaussianPrior()
        precision = prior.adapt(obs).curvature(obs.shape)
        radius2 = squared_frequency(obs.shape)
        # Without the largest scales, which would make it depend on the size of the field.
        bands = [
            jnp.exp(-((2 * np.pi * b) ** 2) * radius2) * radius2 / (radius2 + 1e-4) for b in BLURS
        ]
        return cls(obs, precision, jnp.sqrt(jnp.mean(jnp.stack(bands) / precision, axis=(1, 2))))

    @property
    def unit(self) -> Array:
        return self.sds[0]

    def __call__(self, b: Array) -> Array:
        response = 1 / (self.obs.spectrum() + self.precision)
        matvec = lambda x: self.obs.normal(x) + filter_image(x, self.precision)
        return conjugate_gradient_steps(matvec, b, lambda x: filter_image(x, response), STEPS)


@pytree
class WienerUNet(Learned):
    """A U-Net that corrects the Wiener filter, for faint random fields such as mass maps.

    x = w + N(w), for the Wiener image w, as in DeepMass (Jeffrey et al. 2020). The U-Net N also
    sees w's residual and the depth of the data at each pixel; `widths` are its channels at each
    scale. The spectrum is that of the observation's `GaussianPrior`, or else a fitted one.
    """

    enter: Conv
    context: Conv
    bands: list[Conv]
    unet: UNet
    leave: Conv
    trained: Trained = static()

    def __init__(self, key: Array, widths: Sequence[int] = WIDTHS) -> None:
        rng = generator(key)
        assign(self, unet=UNet(rng, widths), trained=Trained())
        assign(self, enter=Conv(rng, 18, widths[0]), leave=Conv(rng, widths[0], 4, gain=0))
        assign(self, context=Conv(rng, len(BLURS) - 1, widths[0], gain=0.3))
        assign(self, bands=[Conv(rng, 2, width, gain=0.3) for width in widths[1:]])

    def _iterates(self, obs: Observation, dirty: Array) -> Array:
        return self.look(obs, dirty)[0][None]

    def look(self, obs: Observation, dirty: Array) -> tuple[Array, Array, Wiener]:
        """The image, the last features, and the filter."""
        wiener = Wiener.of(obs)
        linear, unit = wiener(dirty), wiener.unit
        depth = _depth(obs)
        residual = obs.residual(linear) * jax.lax.rsqrt(depth + 0.05)
        image, reach = linear / unit, pool(jnp.sqrt(depth) * unit)[..., None]
        views = image, 4 * (image - smooth(smooth(image))), saturate(residual), 2 * smooth(residual)
        inputs = [*map(fold, views), jnp.log(reach + 0.02) + 1.5, saturate(2 * reach)]
        pyramid = [[pool(image), pool(residual)]]
        for _ in self.bands:
            pyramid.append([*map(pool, pyramid[-1])])

        def add_band(count: int, scale: int, features: Array) -> Array:
            if count >= len(self.bands):  # on the way up
                return features
            coarse, left = pyramid[scale]
            return features + self.bands[count](jnp.stack([coarse, 2 ** (scale + 1) * left], -1))

        shape = self.context(4 * jnp.log(wiener.sds[1:] / unit) - np.array([1.3, -2], np.float32))
        features = self.unet(self.enter(jnp.concatenate(inputs, axis=-1)) + shape, add_band)
        correction = unfold(0.3 * self.leave(features), obs.shape)[..., 0]
        return linear + unit * correction, features, wiener


def _depth(obs: Observation) -> Array:
    """The diagonal of the normal operator, from random signs, smoothed."""
    signs = jax.random.rademacher(jax.random.key(0), (PROBES, *obs.shape), obs.dtype)
    return jax.nn.relu(smooth(smooth(jnp.mean(signs * jax.lax.map(obs.normal, signs), axis=0))))
