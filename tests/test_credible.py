"""Credible regions and what follows from them, against closed forms and brute force."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from problems import KEY, blobs, dft_matrix, direct, error, observe, random_points, ridge_prior
from scipy import ndimage, optimize

import jaxuq as uq
from jaxuq.core.pytree import replace
from jaxuq.credible.crossing import last_crossing
from jaxuq.credible.region import allowance
from jaxuq.priors.daubechies import compose, decompose

SHAPE = 11, 14
FLAT = uq.GaussianPrior(1e12)


@pytest.mark.parametrize(
    ("unknowns", "pereyra", "gamma"), [(4096, 4707.394, 4246.355), (65536, 67981.578, 66133.015)]
)
def test_thresholds(unknowns, pereyra, gamma):
    assert allowance(unknowns, 0.01) == pytest.approx(pereyra, abs=1e-3)
    assert allowance(unknowns, 0.01, "gamma") == pytest.approx(gamma, abs=1e-3)


def test_the_gamma_threshold_is_exact_for_a_laplace_posterior():
    prior, shape = uq.WaveletPrior(1.0, order=1, levels=1), (4, 4)
    region = uq.credible_region(prior, direct(np.zeros(shape), 1e4), 0.2, threshold="gamma")
    detail = np.any(np.indices(shape) % 2, axis=0)
    draws = [jax.random.laplace(jax.random.key(n), (4000, n, n)) for n in (4, 2)]
    inside = jax.vmap(lambda a, b: region.contains(compose([a * detail, b], 1)))(*draws)
    assert inside.mean() == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 4000))


def test_the_excess_keeps_its_digits_on_a_bright_compressed_image():
    shape, points = (24, 24), random_points(2000)
    measured = observe(uq.NUFFT(points, shape), blobs(shape), 2e5)  # a peak of 2e4 times the noise
    region = uq.credible_region(uq.TotalVariation(), measured.compress())
    x = region.image + measured.noise * jax.random.normal(KEY, shape)
    strength = float(uq.TotalVariation().adapt(measured).strength)

    def exact(x):
        x = np.asarray(x, float)
        misfit = dft_matrix(points, shape) @ x.ravel() - np.asarray(measured.data)
        steps = (np.diff(x, axis=axis, append=x.take([-1], axis)) for axis in (0, 1))
        return 1e5 * np.sum(np.abs(misfit) ** 2) + strength * np.hypot(*steps).sum()

    assert region.excess(region.image) == 0
    assert region.excess(x) == pytest.approx(exact(x) - exact(region.image), abs=1)


@pytest.mark.parametrize("block", [1, 4])
def test_intervals_of_a_white_posterior(block):
    bars = uq.LocalCredible(FLAT, block)(KEY, direct(np.zeros((64, 64))))
    np.testing.assert_allclose([-bars.lower, bars.upper], 97.03 / block, rtol=1e-4)


def brute_force(potential, image, block, limit):
    ends = np.full((2, *image.shape), np.nan)
    for corner in np.ndindex(*(-(-n // block) for n in image.shape)):
        where = tuple(slice(block * i, block * (i + 1)) for i in corner)

        def over(value, where=where):
            x = image.copy()
            x[where] = value
            return float(potential(x)) - limit

        least = optimize.minimize_scalar(over, bounds=(-30, 30), method="bounded")
        for side, far in enumerate((-30, 30) if least.fun < 0 else ()):
            ends[side][where] = optimize.bisect(over, least.x, far, xtol=1e-5)
    return ends


PRIORS = {
    "ridge": ridge_prior(),
    "wavelet": uq.WaveletPrior(order=2, levels=2),
    "variation": uq.Positive(uq.TotalVariation()),
    "gaussian": uq.GaussianPrior(0.1),
    "multiscale": uq.MultiscalePrior(power=1),
    "network": uq.InputConvexNetwork(KEY, (3, 3)),
    "learned": uq.LearnedRidge(KEY, 2, nonnegative=True),
}
QUICK = {"ridge compressed", "wavelet measurements", "gaussian blurred"}
CASES = [
    pytest.param(name, form, marks=[] if f"{name} {form}" in QUICK else [pytest.mark.full])
    for name in PRIORS
    for form in ("compressed", "measurements", "blurred")
]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_intervals_equal_bisection(name, form):
    if form == "blurred":
        obs = observe(uq.Blur.gaussian(0.7, SHAPE, boundary="zero"), blobs(SHAPE), 3000.0)
    else:
        obs = observe(uq.NUFFT(random_points(100), SHAPE), blobs(SHAPE), 30.0)
    region = uq.credible_region(PRIORS[name], obs.compress() if form == "compressed" else obs, 0.1)
    prior, image = PRIORS[name].adapt(obs), np.array(region.image)
    inner = prior.prior if isinstance(prior, uq.Positive) else prior
    potential = jax.jit(lambda x: obs.chi2(x) / 2 + inner.potential(x))
    expected = brute_force(potential, image, 3, float(potential(image)) + region.allowance)
    expected = expected if inner is prior else np.maximum(expected, 0)
    bars = uq.local_intervals(region, 3)
    np.testing.assert_allclose([bars.lower, bars.upper], expected, atol=3e-4)
    assert 0 < np.isfinite(expected).mean() < 1  # there are intervals, and empty ones
    assert bars.status.empty_interval and not np.any((bars.below < 0) | (bars.above < 0))


@jax.jit
def crossing(kinks, level, curvature):
    line = lambda t: jnp.abs(t - kinks).sum() + curvature * t**2 / 2 - level
    return last_crossing(jax.value_and_grad(line), curvature)


@given(st.integers(0, 1000), st.sampled_from([0, 1e-9, 1e-3, 10]), st.floats(-0.5, 3))
def test_the_crossing_of_any_convex_function(seed, curvature, room):
    rng = np.random.default_rng(seed)
    kinks = (rng.normal(size=5) + 5 * rng.normal()) * 10 ** rng.uniform(-1, 3)
    value = lambda t: np.abs(t - kinks).sum() + curvature * t**2 / 2
    least = optimize.minimize_scalar(value, bounds=(-1e5, 1e5), method="bounded")
    level = least.fun * (1 + room + np.copysign(0.01, room))
    found = crossing(kinks, level, jnp.float32(curvature))
    expected = (
        optimize.brentq(lambda t: value(t) - level, least.x, 1e9) if level > least.fun else np.nan
    )
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(kinks).max())


def test_a_pixel_that_nothing_constrains_has_no_upper_bound():
    mask = np.arange(36).reshape(6, 6) != 7
    obs = observe(uq.Inpainting(mask), blobs((6, 6)), 100.0)
    bars = uq.LocalCredible(uq.Positive(), 1, 0.1)(KEY, obs)
    assert np.array_equal(np.isinf(bars.upper), ~mask) and bars.lower.min() == 0


@pytest.mark.parametrize(("share", "verdict"), [(0.98, "inconclusive"), (1.02, "supported")])
def test_a_spike_is_supported_when_removing_it_leaves_the_region(share, verdict):
    y = np.zeros((8, 8))
    y[3, 4] = share * np.sqrt(2 * allowance(64, 0.01))
    found = uq.structure_test(uq.credible_region(FLAT, direct(y)), y > 0)
    assert bool(found) == (share > 1)
    assert str(replace(found, status=uq.Status(outside_range=True))) == verdict
    assert str(found) == verdict and found.excess == pytest.approx(y.max() ** 2 / 2, rel=1e-3)


@pytest.mark.parametrize(
    "name", ["ridge", *(pytest.param(n, marks=pytest.mark.full) for n in ("wavelet", "variation"))]
)
def test_inpainting_minimises_the_prior_within_the_mask(name):
    obs, mask = direct(blobs(SHAPE), 0.01), np.zeros(SHAPE, bool)
    mask[4:7, 5:9] = True
    region, prior = uq.credible_region(PRIORS[name], obs), PRIORS[name].adapt(obs)
    surrogate = np.array(uq.structure_test(region, mask).surrogate)
    np.testing.assert_allclose(surrogate[~mask], region.image[~mask], rtol=1e-6)
    potential = jax.jit(jax.value_and_grad(lambda x: prior.potential(region.image.at[mask].set(x))))
    as_floats = lambda x: tuple(np.asarray(part, float) for part in potential(x))
    best = optimize.minimize(as_floats, region.image[mask], jac=True, method="BFGS").fun
    gain = prior.potential(region.image) - best
    assert gain > 0 and prior.potential(surrogate) - best < 0.01 * gain


def test_blurring_is_gaussian():
    y, mask = blobs((30, 31)), np.zeros((30, 31), bool)
    mask[10:20, 10:20] = True
    found = uq.structure_test(uq.credible_region(FLAT, direct(y, 0.01)), mask, blur=2.0)
    expected = np.where(mask, ndimage.gaussian_filter(y, 2.0), y)
    assert error(found.surrogate, expected) < 1e-3 and found.supported
    assert found.excess == pytest.approx(np.sum((expected - y) ** 2) / 2e-4, rel=1e-2)


@pytest.mark.slow
def test_pixel_errors_remove_the_smallest_coefficients():
    y = 5 * np.random.default_rng(0).standard_normal((16, 20), np.float32)
    region = uq.credible_region(FLAT, direct(y))
    errors, bands = uq.pixel_errors(region, order=2, levels=2), decompose(y, 2, 2)
    sizes = np.sort(np.abs(np.concatenate(bands, axis=None)))
    last = sizes[np.cumsum(sizes**2) <= 2 * region.allowance][-1]
    for level, found in enumerate(errors.scales):
        kept = [band * (np.abs(band) <= last) * (j == level) for j, band in enumerate(bands)]
        np.testing.assert_allclose(found, compose(kept, 2), atol=1e-4)
    assert error(errors.scales.sum(axis=0), errors.total) < 1e-5
    assert region.contains(region.image - errors.total)


@pytest.mark.full
def test_calibration_makes_the_slices_cover():
    shape = 16, 16
    obs = observe(uq.NUFFT(random_points(150), shape), blobs(shape), 10.0).compress(KEY)
    method = uq.LocalCredible(uq.Positive(uq.TotalVariation()), 1)
    truths = [blobs(shape, seed) for seed in range(120)]
    method = uq.calibrate(KEY, method, obs, truths[:60], bands=(), source=None)
    score = lambda i: method(KEY, obs.simulate(jax.random.key(i), truths[i])).score(truths[i])
    covered = [np.mean(score(i) <= 1) for i in range(60, 120)]
    assert np.mean(covered) == pytest.approx(0.9 + 0.9 / 60, abs=4 * np.std(covered) / np.sqrt(30))


def test_a_traced_prior_that_is_not_convex_says_so_in_its_status():
    status = jax.jit(lambda prior: uq.credible_region(prior, direct(blobs(SHAPE))).status)
    assert status(uq.MultiscalePrior(power=0.7)).not_convex
    assert status(uq.MultiscalePrior(power=1.0)).ok
    assert jax.jit(lambda strength: ridge_prior(strength=strength).is_convex)(2.0)
    assert not jax.jit(lambda strength: ridge_prior(strength=strength).is_convex)(-2.0)


def region(prior=FLAT, **options):
    return uq.credible_region(prior, direct(blobs(SHAPE), 0.01), **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.LocalCredible(uq.Positive(uq.MultiscalePrior())), "convex"),
        (lambda: region(uq.PnP(lambda x, sigma: x).method), "convex"),
        (lambda: region(uq.MAP(FLAT, tolerance=0, max_steps=5)), "converged"),
        (lambda: region(uq.MAP(FLAT, max_steps=1)), "step limit"),
        (lambda: region(alpha=95), "alpha"),
        (lambda: region(threshold="exact"), "threshold"),
        (lambda: uq.credible_region(FLAT, direct(np.ones((2, 2)))), "gamma"),
        (lambda: uq.local_intervals(direct(blobs(SHAPE))), "credible_region"),
        (lambda: region(uq.TotalVariation), "class itself"),
        (lambda: uq.structure_test(region(), blobs(SHAPE) > 0.5, blur="1arcsec"), "blur"),
        (lambda: uq.pixel_errors(region(), levels=2.5), "whole number"),
        (lambda: uq.LocalCredible(FLAT, 0), "block"),
        (lambda: uq.structure_test(region(), np.ones((3, 3), bool)), "shape"),
        (lambda: uq.structure_test(region(), np.zeros(SHAPE, bool)), "at least one"),
        (lambda: uq.structure_test(region(), blobs(SHAPE)), "True and False"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError, uq.MethodFailed), match=message):
        make()
