import jax
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings, strategies as st
from problems import KEY, blobs, error

import jaxuq as uq
from jaxuq.radio import Header, Stream, Visibilities, primary_beam

RNG, CELL, SHAPE, CENTER = np.random.default_rng(0), 4e-3, (32, 30), (1.0, -0.5)
UVW = RNG.normal(0, 35, (1500, 3)).clip(-120, 120) * [1, 1, 1.5]


def waves(uvw, shape):
    m, l = (np.indices(shape) - np.reshape(shape, (2, 1, 1)) // 2).reshape(2, -1) * CELL
    return np.exp(2j * np.pi * uvw @ [-l, m, np.sqrt(1 - l**2 - m**2) - 1])


def direct(uvw, image):
    return waves(uvw, image.shape) @ image.ravel()


def observed(sky, noise=1.0, uvw=UVW, **known):
    data = direct(uvw, sky) + np.random.default_rng(1).normal(size=(len(uvw), 2)) @ [
        noise,
        1j * noise,
    ]
    return Visibilities(uvw, data, noise**-2, CENTER, Header(frequency=1e9), **known)


def in_parts(vis, chunk):
    return Stream(lambda: (vis.take(slice(n, n + 400)) for n in range(0, vis.count, 400)), chunk)


@settings(max_examples=2)
@given(st.floats(0.05, 30), st.floats(0, 500), st.sampled_from([(31, 20), (16, 17)]))
def test_the_operator_matches_a_direct_sum(spread, offset, shape):
    uvw, image = UVW * [1, 1, spread] + [0, 0, offset], RNG.normal(size=shape)
    operator = Visibilities(uvw, np.ones(len(uvw)), 1).observe(shape, CELL, w_term=True).operator
    assert error(operator.forward(image), direct(uvw, image)) < 6e-5


def test_the_w_term_comes_on_when_it_matters():
    vis = observed(blobs(SHAPE))
    assert isinstance(vis.observe(SHAPE, CELL).operator, uq.WStack)
    assert isinstance(vis.observe(SHAPE, CELL / 30).operator, uq.NUFFT)


def test_gradients_reach_w():
    image, step = blobs(SHAPE), RNG.normal(size=UVW.shape) * [0.1, 0.1, 1]
    seen = lambda uvw: Visibilities(uvw, np.ones(len(UVW)), 1.0).observe(SHAPE, CELL, w_reach=200)
    found = jax.jvp(lambda uvw: seen(uvw).operator.forward(image), (UVW,), (step,))[1]
    assert (
        error(found, (direct(UVW + 1e-4 * step, image) - direct(UVW - 1e-4 * step, image)) / 2e-4)
        < 2e-3
    )


@pytest.mark.parametrize("is_streamed", [False, pytest.param(True, marks=pytest.mark.full)])
def test_major_cycles_give_the_exact_operators_answer(is_streamed):
    sky, prior = blobs(SHAPE) + np.eye(*SHAPE), uq.GaussianPrior(0.1)
    vis = observed(sky, 3.0)
    matrix = waves(UVW, SHAPE) / 3
    expected = np.linalg.solve(
        (matrix.conj().T @ matrix).real + 10 * np.eye(sky.size),
        (matrix.conj().T @ vis.data).real / 3,
    )
    obs = (in_parts(vis, 500) if is_streamed else vis).observe(SHAPE, CELL).compress()
    found = uq.MajorCycles(uq.MAP(prior), passes=40, tolerance=0.003)(obs).image
    assert (
        error(found.ravel(), expected)
        < 5e-3
        < 0.1
        < error(uq.MAP(prior)(obs.approximate).image.ravel(), expected)
    )


@pytest.mark.full
def test_sparse_coverage_with_a_large_w_term_still_fits_or_says_so():
    sky = blobs(SHAPE) + np.eye(*SHAPE)
    vis = observed(sky, 0.05, UVW[:800] * [1, 1, 15])
    obs = vis.observe(SHAPE, CELL)
    assert obs.chi2(uq.reconstruct(obs).image) / obs.dof < 1.1
    cycles = uq.MajorCycles(uq.MAP(uq.Positive(uq.MultiscalePrior()), tolerance=0, max_steps=60), 1)
    assert cycles(in_parts(vis, 800).observe(SHAPE, CELL).compress()).status.step_limit


def test_traced_baselines_never_lose_the_w_term_silently():
    vis, image = observed(blobs(SHAPE)), blobs(SHAPE)
    for reach in (None, 50):
        seen = jax.jit(lambda v, r=reach: v.observe(SHAPE, CELL, w_reach=r).operator.forward(image))
        assert np.isnan(seen(vis)).any()


def test_a_stream_compresses_to_the_same_likelihood():
    vis, x = observed(blobs(SHAPE)).scaled(1, RNG.uniform(0.5, 2, len(UVW))), blobs(SHAPE, 1)
    options = {"w_term": False, "primary_beam": primary_beam(0.1, vis, SHAPE, CELL)}
    whole, streamed = (each.observe(SHAPE, CELL, **options) for each in (vis, in_parts(vis, 550)))
    compressed = streamed.compress(KEY, draws=8)
    for name in ("chi2", "residual", "normal"):
        assert error(getattr(compressed, name)(x), getattr(whole, name)(x)) < 1e-4
    assert error(streamed.anchor(compressed, x).anchor_residual, whole.residual(x)) < 1e-4
    assert np.std(np.asarray(compressed.bank.images)) == pytest.approx(1, rel=0.1)
    uq.testing.check_observation(compressed)


def test_a_shifted_centre_puts_a_source_at_the_middle():
    sky = np.zeros((101, 101))
    sky[95, 10] = 2
    east, north = 40 * CELL, 45 * CELL
    angle, reach = np.arctan2(east, north), np.arcsin(np.hypot(east, north))
    source = SkyCoord(*CENTER, unit="rad").directional_offset_by(
        angle * units.rad, reach * units.rad
    )
    vis = observed(sky, 1e-9).shifted(source.to_string("hmsdms", precision=8).replace(" ", ","))
    assert np.allclose(vis.data, 2, atol=1e-5)
    pattern = primary_beam(2 * reach, vis, (9, 9), CELL, pointing=CENTER)
    assert pattern[4, 4] == pytest.approx(0.5) and pattern[0, 8] > 0.5  # it points south-west


def test_a_dish_has_its_first_null():
    vis, null = observed(blobs(SHAPE)), np.arcsin(1.21967 * 0.299792458 / 13.5)
    assert primary_beam("13.5m", vis, (3, 3), np.sin(null))[1, 0] < 1e-8


def wideband(index):
    frequency, sky = RNG.uniform(0.7e9, 1.3e9, len(UVW)), np.zeros((32, 32))
    sky[20, 9] = 5
    vis = observed(sky, frequency=frequency)
    data = vis.data + direct(UVW, sky) * ((frequency / 1e9) ** index - 1)
    return Visibilities(UVW, data, 1, CENTER, vis.header, frequency=frequency), sky


@pytest.mark.full
def test_the_job_corrects_for_the_w_term_the_beam_and_a_spectrum(tmp_path):
    vis, sky = wideband(-0.7)
    options = {"size": 32, "cell": CELL, "primary_beam": 2 * CELL * np.hypot(4, 7)}
    (warning,) = uq.radio.image(vis, **options).warnings
    assert "band is too wide" in warning
    assert float(warning.split("about ")[1].split(",")[0]) == pytest.approx(-0.7, abs=0.1)
    result = uq.radio.image(vis, spectral_index=-0.7, **options)
    assert result.w_term and not result.warnings and result.coverage(sky)["all"] > 0.85
    result.write(tmp_path)
    image, header = fits.getdata(tmp_path / "image-pb.fits", header=True)
    assert image[0, 0, 20, 9] == pytest.approx(10, rel=0.02) and np.isnan(image[0, 0, 0, 0])
    assert WCS(header).celestial.pixel_to_world(9, 20).ra.rad > CENTER[0]


@pytest.mark.full
def test_gain_errors_are_allowed_for():
    pairs = np.array([RNG.choice(12, 2, replace=False) for _ in UVW])
    sky, flat = 10 * blobs((32, 32)), UVW * [1, 1, 0]
    clean, covered = observed(sky, uvw=flat, antennas=pairs), {0.0: [], 0.05: []}
    for seed in range(3):
        gains = np.exp(np.random.default_rng(seed).normal(size=(12, 2)) @ [0.05, 0.05j])
        vis = clean.scaled(gains[pairs[:, 0]] * gains[pairs[:, 1]].conj(), 1)
        for rms, found in covered.items():
            result = uq.radio.image(vis, size=32, cell=CELL, gain_error=rms, seed=seed)
            found.append(result.coverage(sky)["on source"])
    assert np.mean(covered[0.0]) < 0.8 and np.mean(covered[0.05]) > 0.88


@pytest.mark.full
def test_a_large_streamed_image_is_calibrated_on_a_patch(monkeypatch):
    monkeypatch.setattr("jaxuq.radio.job.WHOLE", 40)
    for module in ("patch", "trial"):
        monkeypatch.setattr(f"jaxuq.radio.{module}.SIDE", 24)
    sky = np.pad(3 * blobs((20, 20)), [(30, 14), (8, 36)])
    result = uq.radio.image(
        in_parts(observed(sky, uvw=UVW * [1, 1, 0.1]), 800), size=64, cell=CELL, robust=0
    )
    assert "patches like" in result.guarantee and "w-term changes" in result.guarantee
    assert result.variance_factor == pytest.approx(1, abs=0.15)
    assert min(result.coverage(sky)[group] for group in ("all", "on source")) > 0.85
    # The stored method starts from the data, and not from where a simulation is anchored.
    key = jax.random.key(0)
    seen = result.observation.compress(key, draws=4).approximate.simulate(key, sky)
    anchored, moved = (result.calibrated(key, obs) for obs in (seen, seen.about(0 * seen.anchor)))
    assert np.abs(anchored.center - moved.center).max() < 0.5 * result.noise
