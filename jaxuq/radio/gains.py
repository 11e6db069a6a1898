"""Residual errors of the antennas' gains, for the calibration skies."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.pytree import pytree, replace, static
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.radio.visibilities import Visibilities

MOST = 0.5


@pytree
class GainErrors:
    """Each antenna's amplitude and phase are wrong by `rms`, as a fraction and in radians.

    They hold for the whole observation, so they do not average down: the worst case.
    """

    some: Measurements  # their image is much the same from any fair part of the samples
    pairs: Array
    rms: Array
    antennas: int = static()

    @classmethod
    def of(cls, some: Visibilities, shape: tuple[int, ...], cell: float, rms: float) -> GainErrors:
        names, pairs = np.unique(some.antennas, return_inverse=True)
        return cls(
            some.observe(shape, cell),
            jnp.asarray(pairs.reshape(-1, 2)),
            jnp.asarray(rms),
            len(names),
        )

    @property
    def on_flux(self) -> float:
        """The relative error of a point source."""
        return 2 * float(self.rms) / self.antennas**0.5

    @jax.jit
    def spoil(self, key: Array, seen: Compressed, sky: Array) -> Compressed:
        """What they do to an observation of `sky`. Its chi-squared stays as it was."""
        amplitude, phase = self.rms * jax.random.normal(key, (2, self.antennas))
        first, second = jnp.exp(amplitude + 1j * phase)[self.pairs.T]
        errors = (first * second.conj() - 1) * self.some.operator.forward(sky)
        image = self.some.operator.adjoint((self.some.noise * self.some.precision) ** 2 * errors)
        return replace(seen, anchor_residual=seen.anchor_residual + image)


def require_gain_error(rms: float, vis: Any) -> None:
    if not 0 <= rms <= MOST:
        raise ValueError(f"the gain error is a fraction from 0 to {MOST}, such as 0.02, not {rms}")
    if rms and vis.leading.antennas is None:
        raise ValueError("gain errors need the antennas of each sample")
