"""What the residuals say is wrong with an image's assumptions."""

from typing import Any

import numpy as np

from jaxuq.core.angles import format_angle
from jaxuq.core.protocols import dirty_image
from jaxuq.radio.noise import Fit, residuals
from jaxuq.radio.sphere import depth
from jaxuq.radio.visibilities import Visibilities

OUTSIDE = 8.0  # times the noise: a residual beyond the image that counts as emission
SEARCH_SIZE = 2048  # pixels across the field searched for it
SEARCH_PLANES = 40  # of w, beyond which samples are left out of the search
SPECTRAL = 6.0  # times the noise: a residual that grows with frequency
MISFIT = 2.0  # of residual variance over the scatter between neighbouring samples


class Residuals:
    """Those of some of the samples. `factor` is their variance times their weights."""

    def __init__(self, some: Visibilities, model: Any, cell: float, factor: float) -> None:
        self.model, self.cell = model, cell
        self.left = residuals(some, model, cell).scaled(1, 1 / factor)

    def emission_outside(self) -> tuple[float, int]:
        """The brightest beyond the image, in units of the noise, and the size that holds it.

        It is 0 unless it outshines the residual inside, of which it could be a sidelobe.
        """
        size, w = len(self.model), np.abs(self.left.uvw[:, 2])
        wide = max(min(4 * size, SEARCH_SIZE), size + size // 2)
        planes = -2 * depth((2, 2), self.cell * wide / 2).min() * w
        near = self.left.take(planes <= max(SEARCH_PLANES, np.quantile(planes, 0.1)))
        residual = self._in_noise(near, (wide, wide), eps=1e-2)
        peak = np.unravel_index(residual.argmax(), residual.shape)
        reach = 2 * max(abs(int(index) - wide // 2) for index in peak)
        return (float(residual[peak]), reach) if reach > size else (0.0, size)

    def spectral_slope(self) -> tuple[float, float]:
        """The brightest that grows with frequency, over the noise, and the index it implies."""
        if self.left.frequency is None or np.ptp(self.left.frequency) == 0:
            return 0.0, 0.0
        lever = np.log(self.left.frequency)
        lever -= np.average(lever, weights=self.left.weight)
        reach = np.sqrt(np.average(lever**2, weights=self.left.weight))
        slope = self._in_noise(self.left.scaled(lever / reach, 1), self.model.shape)
        obs = self.left.observe(self.model.shape, self.cell)
        seen = np.asarray(obs.normal(self.model) / obs.noise, float)
        return float(np.abs(slope).max()), float(
            np.sum(slope * seen) / (np.sum(seen**2) + 1) / reach
        )

    def _in_noise(self, vis: Visibilities, shape: tuple[int, ...], **options: Any) -> np.ndarray:
        obs = vis.observe(shape, self.cell, **options)
        return np.asarray(dirty_image(obs) / obs.noise)


def warnings_of(
    fit: Fit, left: Residuals, outside: float, reach: int, allows_for_gains: bool
) -> tuple[str, ...]:
    warnings, (slope, index) = [], left.spectral_slope()
    if outside >= OUTSIDE:
        warnings.append(
            f"There is emission outside the image, at {outside:.0f} times the noise. The intervals "
            f"do not allow for it; a field of {format_angle(1.1 * reach * left.cell)} would hold "
            "it."
        )
    if slope >= SPECTRAL and not fit.is_noiseless:
        warnings.append(
            "The band is too wide for one image: the residual changes with frequency, at "
            f"{slope:.0f} times the noise. The intervals do not allow for it. Change the spectral "
            f"index by about {index:+.2f}, or if the sources differ, image fewer channels."
        )
    if not fit.is_measured:
        warnings.append(
            "The data are too few to tell their noise from the sky. The noise given is an upper "
            "limit, and the intervals may be far too wide."
        )
    elif fit.misfit > MISFIT and not fit.is_noiseless and not allows_for_gains:
        warnings.append(
            f"The image does not fit the data: the residual variance is {fit.misfit:.3g} times the "
            "scatter between neighbouring samples. Suspect gain errors or emission outside the "
            "image. The noise was raised to match, but the intervals cannot be relied on."
        )
    return tuple(warnings)
