"""The main job on a simulated observation, where the truth is known."""

import dataclasses
import math

import jax
import numpy as np

from jaxuq.calibrated_image import random_key
from jaxuq.radio.arrays import tracks, vla_like
from jaxuq.radio.grid import choose_cell
from jaxuq.radio.header import Header
from jaxuq.radio.job import image
from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.sky_image import SkyImage
from jaxuq.radio.visibilities import Visibilities

SIZE = 80
FREQUENCY, PHASE_CENTER = 5e9, (math.radians(150), math.radians(40))
PEAK, NOISE = 2e-3, 2e-5  # Jy/pixel and Jy/beam


def demo(*, alpha: float = 0.1, seed: int = 0, progress: bool = False) -> SkyImage:
    """Image a random extended source seen for two hours by a VLA-like array."""
    uvw = tracks(vla_like(), frequency=FREQUENCY, declination=PHASE_CENTER[1], hours=2, samples=24)
    header = Header(FREQUENCY, 128e6, "2000-01-01T12:00:00", "Simulated sky", "VLA-like array")
    blank = Visibilities(uvw, None, 1 / (len(uvw) * NOISE**2), PHASE_CENTER, header)
    cell = choose_cell(blank, None)

    # A stream of its own, so that this sky is not one of the calibration skies.
    sky_key, noise_key = jax.random.split(jax.random.fold_in(random_key(seed), 2**31 - 1))
    sky = simulate_sky(sky_key, (SIZE, SIZE), dynamic_range=300.0, extent=0.7)
    truth = PEAK * np.asarray(sky)
    data = blank.observe((SIZE, SIZE), cell).simulate(noise_key, truth).data
    vis = Visibilities(uvw, data, blank.weight, PHASE_CENTER, header)
    result = image(vis, size=SIZE, cell=cell, alpha=alpha, seed=seed, progress=progress)
    return dataclasses.replace(result, truth=truth)
