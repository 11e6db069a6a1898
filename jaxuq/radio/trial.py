"""What the main job runs its method on, and what it calibrates that method on."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxuq.calibration.scores import scratch
from jaxuq.core.pytree import replace
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.convolution import Convolution
from jaxuq.radio.between_pixels import off_grid
from jaxuq.radio.gains import GainErrors
from jaxuq.radio.noise import Fit
from jaxuq.radio.patch import SIDE, brightest_patch
from jaxuq.radio.view import View
from jaxuq.reconstructors.map import MAP

# Up to so many samples, each calibration sky passes through them all: once, or in major cycles.
MOST_SAMPLES, MOST_IN_CYCLES = 1_000_000, 200_000
ON_PATCH = (
    f" They were {SIDE} x {SIDE} patches like this image's brightest, so it does not allow for "
    "errors that sources further away cause, or for emission wider than that."
)
FLAT = " They were seen through the PSF of the field's centre, which the w-term changes elsewhere."
SHARED = " They shared one bank of noise images."
OFF_GRID = " They were moved by parts of a pixel, as this sky has bright points between pixels."
GAINS = " Each had gain errors of {:.3g} in amplitude and phase, so drift was not tested."


@dataclass(frozen=True)
class Trial:
    whole: Compressed
    obs: Compressed  # the same, or a patch of it; anchored at the model
    restore: Convolution  # for its shape
    data: Measurements | None  # if they are few enough to simulate
    gains: GainErrors | None
    remark: str  # for the guarantee
    is_off_grid: bool  # whether calibration skies are moved between the pixels

    @classmethod
    def of(
        cls,
        fit: Fit,
        view: View,
        vis: Any,
        cell: float,
        gain_error: float,
        on_patch: bool,
        solve: MAP,
    ) -> Trial:
        whole, restore = fit.compressed, view.restore
        is_wide = whole.has_approximation
        is_small = vis.count <= (MOST_IN_CYCLES if is_wide else MOST_SAMPLES) and not on_patch
        data = fit.measurements if is_small and isinstance(fit.measurements, Measurements) else None
        obs = whole = whole if data else whole.approximate
        remark = "" if data else ON_PATCH if on_patch else SHARED
        if on_patch:
            obs = brightest_patch(whole, restore(fit.model))
            # The fit elsewhere took its share of chi-squared, which no patch would show.
            replica = obs.simulate(jax.random.key(0), jax.nn.relu(obs.anchor))
            obs = replace(obs, anchor_chi2=replica.chi2(solve(replica).image))
            restore = view.beam.convolution((SIDE, SIDE), cell)
        remark += FLAT * (is_wide and not data) + GAINS.format(gain_error) * (gain_error > 0)
        gains = GainErrors.of(vis.scattered, obs.shape, cell, gain_error) if gain_error else None
        is_off_grid = fit.base is not None
        return cls(whole, obs, restore, data, gains, remark + OFF_GRID * is_off_grid, is_off_grid)

    @property
    def near(self) -> Compressed:
        """`obs`, cheap to apply."""
        return self.obs.approximate

    def truths(self, key: Array, skies: Any) -> Any:
        if not self.is_off_grid:
            return skies
        moved = scratch(np.shape(skies), np.float32)
        for index, sky in enumerate(skies):
            moved[index] = off_grid(jax.random.fold_in(key, index), sky)
        return moved

    def simulate(self, key: Array, sky: Array) -> Compressed:
        if self.data is None:
            seen = self.obs.simulate(key, sky)
        else:  # from the data's side, so that no two skies share noise through the bank
            seen = self.data.simulate(key, sky).anchor(self.obs, sky)
        return self.gains.spoil(jax.random.fold_in(key, 1), seen, sky) if self.gains else seen
