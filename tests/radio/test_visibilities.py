import jax
import numpy as np
import pytest
from astropy import units
from hypothesis import given, strategies as st
from problems import KEY, blobs, error

import jaxuq as uq
from jaxuq.radio import Beam, Visibilities
from jaxuq.radio.beam import briggs_weighted
from jaxuq.radio.noise import fit_noise, whiten

CELL = 1e-6
UVW = np.random.default_rng(0).normal(0, 1e5, (3000, 3)).clip(-4e5, 4e5)


@pytest.mark.parametrize("shape", [(16, 16), (15, 21)])
def test_a_source_to_the_north_east_is_up_and_left(shape):
    east, north = 3 * CELL, 5 * CELL
    data = 2 * np.exp(2j * np.pi * (UVW[:, 0] * east + UVW[:, 1] * north))
    dirty = Visibilities(UVW, data, 1).observe(shape, CELL).residual(np.zeros(shape))
    assert np.unravel_index(dirty.argmax(), shape) == (shape[0] // 2 + 5, shape[1] // 2 - 3)
    assert dirty.max() == pytest.approx(2, rel=1e-4)


def test_cells_may_be_quantities_or_text():
    vis = Visibilities(UVW, np.ones(3000), 1)
    points = [
        vis.observe((8, 8), cell).operator.points
        for cell in (np.radians(0.1 / 3600), 0.1 * units.arcsec, "100mas", " 0.1 arcsec")
    ]
    assert max(error(p, points[0]) for p in points) < 1e-7


def test_flagged_samples_are_dropped():
    vis = Visibilities(UVW[:5], [1, np.nan, 1, 1, 1], [1, 1, 0, -1, np.inf])
    np.testing.assert_array_equal(vis.uvw, UVW[:1])
    with pytest.raises(ValueError, match="flagged"):
        Visibilities(UVW[:2], [1, 1], 0)


@pytest.mark.parametrize(
    ("size", "cell", "message"),
    [(16, 2e-6, "too coarse"), (16, "3", "unit"), (16, -CELL, "positive")],
)
def test_bad_grids_are_named(size, cell, message):
    with pytest.raises(ValueError, match=message):
        Visibilities(UVW, np.ones(3000), 1).observe((size, size), cell)


def test_the_widest_field_keeps_the_w_phase_small():
    half = Visibilities(UVW, np.ones(3000), 1).widest_field() / 2
    phase = 2 * np.pi * np.abs(UVW[:, 2]).max() * (1 - np.sqrt(1 - 2 * half**2))
    assert phase == pytest.approx(0.03, rel=1e-4)


def test_gradients_reach_the_baselines():
    x, step = blobs((8, 8)), np.random.default_rng(1).normal(0, 300, UVW.shape)
    chi2 = lambda uvw: Visibilities(uvw, np.ones(3000), 1.0).observe((8, 8), CELL).chi2(x)
    slope = np.sum(jax.grad(chi2)(UVW) * UVW)
    assert slope == pytest.approx(float(chi2(1.01 * UVW) - chi2(0.99 * UVW)) / 0.02, rel=0.01)
    assert np.sum(jax.grad(chi2)(UVW)[:, 2] * step[:, 2]) == 0


@given(st.floats(1.3, 3), st.floats(1.6, 4), st.floats(-1.5, 1.5))
def test_the_fit_recovers_a_gaussian_beam(ratio, minor, angle):
    north, west = np.indices((33, 32)) - 16
    along = north * np.cos(angle) - west * np.sin(angle)  # north through east
    across = north * np.sin(angle) + west * np.cos(angle)
    psf = 0.5 ** ((2 * along / (ratio * minor)) ** 2 + (2 * across / minor) ** 2)
    beam = Beam.fit(psf, CELL)
    expected = ratio * minor, minor, angle
    assert (beam.major / CELL, beam.minor / CELL, beam.angle) == pytest.approx(expected, abs=1e-3)
    point = 1.0 * ((north == 0) & (west == 0))
    assert error(beam.convolution(psf.shape, CELL)(point), psf) < 1e-3


def test_beams_from_text():
    mas = np.radians(1 / 3.6e6)
    assert Beam.of("2mas").minor == pytest.approx(2 * mas)
    beam = Beam.of("2mas, 1mas, -30deg")
    assert (beam.major / mas, beam.minor / mas, beam.angle) == pytest.approx((2, 1, -np.pi / 6))
    assert Beam(2 * units.mas, "1mas").convolution((8, 8), "0.5mas")(np.ones((8, 8))).max() > 8
    for bad in ("2", "1mas,2mas", "1mas,1mas,1deg,1deg", "2km"):
        with pytest.raises(ValueError, match="beam"):
            Beam.of(bad)


def test_briggs_weights_run_from_uniform_to_natural():
    points = np.array([[0.4, 0.8], [0.4, 0.8], [-0.4, -0.8], [2.0, 0]])
    vis = Visibilities(np.pad(points / (2 * np.pi), [(0, 0), (0, 1)]), np.ones(4), 1)
    weights = lambda robust: briggs_weighted(vis, (16, 16), 1.0, robust).weight
    assert weights(-3) / weights(-3)[3] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1], rel=1e-4)
    assert weights(4) == pytest.approx(np.ones(4), rel=1e-4)


@pytest.mark.parametrize(("unit", "factor"), [(1, 1), (1e32, 1e-4), (1e-20, 400)])
def test_the_noise_comes_from_the_data_whatever_the_weights_say(unit, factor):
    weight = np.random.default_rng(2).uniform(1, 10, 3000)
    obs = Visibilities(UVW, np.ones(3000), weight).observe((32, 32), CELL)
    data = np.asarray(obs.simulate(KEY, blobs((32, 32))).data, complex)
    white, scale = whiten(Visibilities(UVW, unit * data, factor * weight))
    solve = uq.MAP(uq.Positive(uq.MultiscalePrior()), tolerance=0, max_steps=150)
    fit = fit_noise(jax.random.key(1), white.observe((32, 32), CELL), white, CELL, solve, 32, False)
    # Both chi-squared values have a relative SD of 1 / sqrt(3000).
    assert float(fit.measurements.noise) * scale / unit == pytest.approx(float(obs.noise), rel=0.04)
