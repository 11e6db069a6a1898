"""What the residuals say is wrong with an image's assumptions."""

from typing import Any

import numpy as np

from jaxuq.core.angles import format_angle
from jaxuq.radio.noise import Fit, residuals
from jaxuq.radio.sphere import depth
from jaxuq.radio.visibilities import Visibilities

OUTSIDE = 8.0  # times the noise: a residual beyond the image that counts as emission
SEARCH_SIZE = 2048  # pixels across the field searched for it
SEARCH_PLANES = 40  # of w, beyond which samples are left out of the search
SPECTRAL = 6.0  # times the noise: a residual that grows with frequency
EMPTY = 0.01
MISFIT = 2.0  # of residual variance over the scatter between neighbouring samples


class Residuals:
    """Dirty images of what `model` leaves of `vis`, whose image has this `noise`, from one pass."""

    def __init__(self, vis: Any, model: Any, cell: float, noise: float) -> None:
        self.size, self.cell, some = len(model), cell, vis.scattered
        wide = max(min(4 * self.size, SEARCH_SIZE), self.size + self.size // 2)
        planes_per_w = -2 * depth((2, 2), cell * wide / 2).min()
        most_w = max(SEARCH_PLANES / planes_per_w, np.quantile(np.abs(some.uvw[:, 2]), 0.1))
        self.lever = 0.0  # the SD of the logarithm of the frequency
        if some.frequency is not None and np.ptp(some.frequency):
            middle = np.average(np.log(some.frequency), weights=some.weight)
            self.lever = (
                np.average((np.log(some.frequency) - middle) ** 2, weights=some.weight) ** 0.5
            )
        self.around, self.slope, searched = np.zeros((wide, wide)), np.zeros(model.shape), 0.0
        for chunk in vis.chunks(model.shape):
            left = residuals(chunk, model, cell).scaled(1 / noise, 1 / vis.total_weight)
            if (near := left.take(np.abs(left.uvw[:, 2]) <= most_w)).total_weight:
                self.around += self._weighted_sum(near, self.around.shape)
                searched += near.total_weight
            if self.lever:
                levered = left.scaled((np.log(left.frequency) - middle) / self.lever, 1)
                self.slope += self._weighted_sum(levered, model.shape)
        self.around /= searched**0.5

    def emission_outside(self, is_noiseless: bool = False) -> tuple[float, int]:
        """The brightest beyond the image, in units of the noise, and the size that holds it.

        It is 0 unless it outshines the residual inside, of which it could be a sidelobe.
        """
        peak = np.unravel_index(self.around.argmax(), self.around.shape)
        reach = 2 * max(abs(int(index) - len(self.around) // 2) for index in peak)
        is_outside = reach > self.size and not is_noiseless
        return (float(self.around[peak]), reach) if is_outside else (0.0, self.size)

    def spectral_index(self, fit: Fit) -> float:
        """What must be added to it to explain the slope."""
        seen = np.asarray(
            fit.compressed.approximate.normal(fit.model) / fit.compressed.noise, float
        )
        return float(np.sum(self.slope * seen) / (np.sum(seen**2) + 1) / self.lever)

    def _weighted_sum(self, vis: Visibilities, shape: tuple[int, ...]) -> np.ndarray:
        operator = vis.observe(shape, self.cell, eps=1e-2).operator
        return np.asarray(operator.adjoint(vis.weight * vis.data))


def warnings_of(fit: Fit, left: Residuals, vis: Any, gain_error: float) -> tuple[str, ...]:
    """`vis` is in the units of `fit`."""
    warnings, slope, some = [], np.abs(left.slope).max(), vis.scattered
    outside, reach = left.emission_outside(fit.is_noiseless)
    # The share of the fitted variance that gain errors of twice the given size would explain.
    from_gains = (
        8 * gain_error**2 * np.mean(some.weight * np.abs(some.data) ** 2) / fit.compressed.noise**2
    )
    if (empty := np.mean(some.data == 0)) > EMPTY:
        warnings.append(
            f"{empty:.0%} of the samples are exactly zero and not flagged, which lowers every "
            "flux. Is part of the column unfilled?"
        )
    if any(factor != 1 for factor in vis.header.weight_factors):
        factors = ", ".join(f"{factor:.3g}" for factor in vis.header.weight_factors)
        warnings.append(
            f"The files' weights had different scales, and were multiplied by {factors}."
        )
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
            f"index by about {left.spectral_index(fit):+.2f}, or if the sources differ, image "
            "fewer channels."
        )
    if not fit.is_measured:
        warnings.append(
            "The data are too few to tell their noise from the sky. The noise given is an upper "
            "limit, and the intervals may be far too wide."
        )
    elif fit.misfit > MISFIT and not fit.is_noiseless and from_gains < 1 - 1 / fit.misfit:
        warnings.append(
            f"The image does not fit the data: the residual variance is {fit.misfit:.3g} times the "
            "scatter between neighbouring samples. Suspect gain errors or emission outside the "
            "image. The noise was raised to match, but the intervals cannot be relied on."
        )
    return tuple(warnings)
