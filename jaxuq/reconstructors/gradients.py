"""The data term's gradient, weighted so that a network can use it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import filter_image
from jaxuq.core.protocols import Observation
from jaxuq.core.pytree import pytree
from jaxuq.networks.layers import smooth
from jaxuq.priors.rough import deconvolved

TAPER = 8  # pixels
LEAST_DAMPING = 1e-3
UNMEASURED = 1e-4  # below this in the spectrum, the residual is mostly rounding error
BANDS = (0, 1 / 16, 1 / 8, 1 / 4, 1)  # cycles per pixel
FILTERS = 3
SUMMARY = FILTERS * (len(BANDS) - 1)


@pytree
class Weighting:
    """Three filters 1 / (spectrum + damping), from nearly uniform weighting to nearly natural.

    The residual is cut off at the image's edge, which leaks its strongest frequencies into the
    weakest. Weighted as they are, some would be overcorrected a hundred times. So the first two
    filters see it tapered, and divide by an envelope of the spectrum.
    """

    filters: Array  # laid out as `rfft2`
    spectrum: Array
    gains: Array  # what the filters were multiplied by, to bring a point source near its flux

    @classmethod
    def of(cls, obs: Observation, dirty: Array, damping: Array) -> Weighting:
        """`damping` is (2, 3): its logarithm is linear in that of the image's peak over noise."""
        half = lambda spectrum: spectrum[:, : obs.shape[1] // 2 + 1]
        spectrum = obs.spectrum()
        envelope = jnp.maximum(smooth(smooth(jnp.pad(spectrum, 2, "wrap")))[2:-2, 2:-2], spectrum)
        amounts = jnp.exp(damping[0] - damping[1] * log_brightness(obs, dirty)) + LEAST_DAMPING
        divisors = half(envelope), half(envelope), half(spectrum)
        filters = jnp.stack(
            [d / (d + UNMEASURED) / (d + amounts[i]) for i, d in enumerate(divisors)]
        )
        gains = jnp.mean(filters * half(spectrum), axis=(1, 2)) ** -0.7
        return cls(filters * gains[:, None, None], half(spectrum), gains)

    def __call__(self, residual: Array) -> Array:
        """The residual under each filter: (3, rows, columns)."""
        tapered, plain = jnp.fft.rfft2(jnp.stack([residual * _taper(residual.shape), residual]))
        return jnp.fft.irfft2(jnp.stack([tapered, tapered, plain]) * self.filters, residual.shape)

    @property
    def noise(self) -> Array:
        """The rms noise under the middle filter, in units of the observation's."""
        return jnp.sqrt(jnp.mean(self.spectrum * self.filters[1] ** 2))

    def summary(self, shape: tuple[int, ...]) -> Array:
        """How much of each band of frequencies each filter restores, from -1 to 1."""
        radius = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
        bands = np.digitize(radius, BANDS) == np.arange(1, len(BANDS))[:, None, None]
        counts = np.maximum(bands.sum(axis=(1, 2)), 1).astype(np.float32)
        restored = self.spectrum * self.filters / self.gains[:, None, None]
        return (2 * jnp.sum(bands * restored[:, None], axis=(2, 3)) / counts - 1).ravel()

    def coarse_normal(self, image: Array, shape: tuple[int, ...], factor: int) -> Array:
        """The middle filter times the normal operator, on pixels `factor` times as wide."""
        rows = np.rint(np.fft.fftfreq(image.shape[0]) / factor * shape[0]).astype(int)
        cols = np.rint(np.fft.rfftfreq(image.shape[1]) / factor * shape[1]).astype(int)
        return filter_image(image, (self.spectrum * self.filters[1])[np.ix_(rows, cols)])


def brightness(obs: Observation, dirty: Array) -> Array:
    """Roughly the image's peak over the noise, and at least 1."""
    return jnp.abs(deconvolved(dirty / obs.noise, obs.spectrum())).max() + 1


def log_brightness(obs: Observation, dirty: Array) -> Array:
    """What learned settings are linear in. It is 0 for a typical image."""
    return jnp.log(brightness(obs, dirty) / 300)


def initial_damping() -> Array:
    return jnp.asarray([np.log([0.02, 0.2, 3.0]), [0.8, 0.6, 0.2]], jnp.float32)


def _taper(shape: tuple[int, ...]) -> Array:
    distances = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5 for n in shape)
    ramps = (np.sin(np.pi / 2 * np.minimum(d / min(TAPER, len(d) / 8), 1)) ** 2 for d in distances)
    return jnp.asarray(np.outer(*ramps), jnp.float32)
