"""Bright points between pixels, seen by an array that leaves much unmeasured."""

import numpy as np
import pytest

import jaxuq as uq
from jaxuq.defaults import default_prior, fixed_steps
from jaxuq.radio.between_pixels import pedestal, raised
from jaxuq.radio.view import View

SIZE, PEAK = 96, 3000


@pytest.mark.slow
def test_the_pedestal_costs_them_little_flux():
    rng, layout = np.random.default_rng(13), uq.radio.vlbi_like(2)
    track = {"declination": layout.latitude - 0.3, "hours": 4, "samples": 240}
    uvw = uq.radio.tracks(layout, frequency=1e9, **track) * [1, 1, 0]
    cell = 1 / (3 * np.abs(uvw).max())
    places, fluxes = rng.uniform(15, SIZE - 15, (6, 2)), PEAK * 10 ** rng.uniform(-0.7, 0, 6)
    m, l = cell * (places - SIZE // 2).T
    data = np.exp(2j * np.pi * uvw[:, :2] @ [-l, m]) @ fluxes
    data += len(uvw) ** 0.5 * rng.normal(size=(len(uvw), 2)) @ [1, 1j]
    view = View.of(uq.radio.Visibilities(uvw, data, 1 / len(uvw)), SIZE, cell, None, None)

    solve, obs = fixed_steps(default_prior(view.obs), 150), view.obs.compress()
    obs = view.obs.anchor(obs, solve(obs).image)
    base = pedestal(obs.anchor)
    model = solve(raised(obs, base)).image - base

    north, west = cell * (np.indices((SIZE, SIZE))[..., None] - places.T[:, None, None])
    along = (north + 1j * west) * np.exp(1j * view.beam.angle)
    widths = np.hypot(along.real / view.beam.major, along.imag / view.beam.minor)
    truth = 0.5 ** (4 * widths**2) @ fluxes
    assert np.abs(view.restore(model) + obs.residual(model) - truth).max() < 0.015 * PEAK
