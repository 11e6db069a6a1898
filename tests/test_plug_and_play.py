"""Plug-and-play and ADMM, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import KEY, blobs, dft_matrix, direct, error, observe, random_points

import jaxuq as uq

SHAPE, WEIGHT = (7, 8), 0.5
POINTS = 0.7 * random_points(30)
DATA = np.asarray(observe(uq.NUFFT(POINTS, SHAPE), blobs(SHAPE), WEIGHT).data)
SOLVERS = {"admm": uq.ADMM(), "forward-backward": uq.ForwardBackward()}


def wiener(variance, image, sigma):
    """The proximal map of a white Gaussian prior."""
    return image * variance / (variance + sigma**2)


def threshold(image, sigma):
    """Unlike a proximal map, its fixed point depends on the solver's step."""
    return image * image**2 / (image**2 + sigma**2) / 2 + image / 4


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_linear_denoiser_gives_the_posterior_mean(solver):
    obs = uq.Measurements(uq.NUFFT(POINTS, SHAPE), DATA, WEIGHT).compress()
    matrix = dft_matrix(POINTS, SHAPE)
    hessian = WEIGHT * (matrix.conj().T @ matrix).real + 2 / 0.3 * np.eye(matrix.shape[1])
    expected = np.linalg.solve(hessian, WEIGHT * (matrix.conj().T @ DATA).real).reshape(SHAPE)
    for unit in (1.0, 1e-6):
        denoiser = jax.tree_util.Partial(wiener, 0.3 / unit**2)  # it sees the user's units
        estimate = uq.PnP(denoiser, SOLVERS[solver], strength=2.0, tolerance=1e-5)(
            obs.rescale(unit)
        )
        assert estimate.status.ok
        assert error(estimate.image * unit, expected) < 1e-3


def test_pure_denoising_is_given_the_noise_level():
    method = uq.PnP(threshold, uq.FISTA(), strength=1)
    assert float(method.sigma(direct(blobs(SHAPE), 0.07))) == pytest.approx(0.07, rel=0.015)


@pytest.mark.parametrize("positive", [False, True])
def test_admm_soft_thresholds(positive):
    data = np.random.default_rng(0).normal(size=16)
    prior = uq.WaveletPrior(0.6, order=1, levels=1)
    prior = uq.Positive(prior) if positive else prior
    found = uq.MAP(prior, uq.ADMM(0.5), tolerance=1e-6)(direct(data)).image
    assert error(found, uq.MAP(prior, tolerance=1e-6)(direct(data)).image) < 1e-4
    if not positive:
        half = lambda x: (x[::2] - x[1::2]) / np.sqrt(2)
        assert error(half(found), np.sign(half(data)) * np.maximum(abs(half(data)) - 0.6, 0)) < 1e-4


@pytest.mark.parametrize("solver", SOLVERS)
def test_gradients_agree_with_finite_differences(solver):
    def blend(share, image, sigma):
        return share * threshold(image, sigma) + (1 - share) * wiener(0.3, image, sigma)

    def score(t):
        points = POINTS + t[2] * random_points(30, seed=1) / 20
        obs = uq.Measurements(uq.NUFFT(points, SHAPE), DATA * (1 + t[1]), WEIGHT).compress()
        denoiser = jax.tree_util.Partial(blend, 0.5 + t[0])
        image = uq.PnP(denoiser, SOLVERS[solver], tolerance=1e-6, max_steps=500)(obs).image
        return jnp.sum(image * blobs(SHAPE, 1))

    both = jax.jit(jax.value_and_grad(score))
    steps = 0.02 * np.eye(3, dtype=np.float32)
    differences = [(both(step)[0] - both(-step)[0]) / 0.04 for step in steps]
    np.testing.assert_allclose(both(0 * steps[0])[1], differences, rtol=5e-3)


def test_an_expansive_denoiser_is_reported():
    estimate = uq.PnP(lambda image, sigma: 9 * image, max_steps=500)(direct(blobs(SHAPE), 100.0))
    assert estimate.status.diverged


def test_the_lipschitz_denoiser_has_one_fixed_point_where_all_is_measured():
    method = uq.PnP(uq.networks.LipschitzDenoiser(KEY, 4, 2), uq.ADMM(60.0), tolerance=1e-6)
    obs = direct(blobs(SHAPE), 0.1)
    one, other = (method(obs, start + np.zeros(SHAPE, np.float32)) for start in (0, 50))
    assert one.status.ok and error(one.image, other.image) < 1e-4


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="denoiser"):
        uq.PnP("radio-denoiser")
    with pytest.raises(TypeError, match="solver"):
        uq.PnP(threshold, uq.LBFGS())
    with pytest.raises(TypeError, match="proximal"):
        uq.MAP(uq.MultiscalePrior(), uq.ADMM())
    with pytest.raises(ValueError, match="the denoiser's result"):
        uq.PnP(lambda image, sigma: image[None])(direct(blobs(SHAPE)))
