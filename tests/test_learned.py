"""The reconstructors that are trained end to end, with small random weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import KEY, blobs, dft_matrix, error, observe, random_points
from scipy import ndimage

import jaxuq as uq
from jaxuq.reconstructors.polish import polished

SHAPE, WEIGHT = (9, 10), 20.0
KERNEL = np.outer([1, 2, 1], [1, 2, 1]) / 16
POINTS = 0.8 * random_points(60)
OBS = observe(uq.NUFFT(POINTS, SHAPE), blobs(SHAPE), WEIGHT)

MODELS = {
    "unet": lambda: uq.PostProcessing(KEY, (4,)),
    "gunet": lambda: uq.GUNet(KEY, (4, 4), passes=2).with_polish(2),
    "admm": lambda: uq.UnrolledADMM(uq.networks.UNetDenoiser(KEY, (4,)), 2, 2),
    "forward-backward": lambda: uq.UnrolledForwardBackward(uq.networks.UNetDenoiser(KEY, (4,)), 2),
}


def shaken(model, seed, size=0.1):
    """Some weights start at zero, which would hide all before them."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda w: np.float64(w) + size * rng.normal(size=w.shape), model)


@pytest.mark.parametrize(
    "name", ["gunet", "admm", *(pytest.param(n, marks=pytest.mark.full) for n in list(MODELS)[::3])]
)
@pytest.mark.slow
def test_gradients_agree_with_finite_differences(name):
    model, data = shaken(MODELS[name](), 0), np.asarray(OBS.data, complex)
    direction = shaken(jax.tree.map(np.zeros_like, model), 1)

    def score(t):
        moved = jax.tree.map(lambda w, d: w + t[0] * d, model, direction)
        points = POINTS + t[2] * random_points(60, seed=1) / 20
        obs = uq.Measurements(uq.NUFFT(points, SHAPE, 1e-12), data + t[1] * data[::-1], WEIGHT)
        return jnp.sum(moved(obs.compress()).image * blobs(SHAPE, 1))

    with jax.enable_x64():  # so that the steps can be too short to cross a ReLU's kink
        both = jax.jit(jax.value_and_grad(score))
        differences = [(both(step)[0] - both(-step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)]
        np.testing.assert_allclose(both(np.zeros(3))[1], differences, rtol=1e-4)


def test_a_pass_of_the_gunet_calls_the_operator_twice():
    calls = uq.testing.operator_calls(uq.GUNet(KEY, (4, 4), passes=3), OBS.compress())
    assert calls == 1 + 2 * 3  # the first is the dirty image


def test_polishing_nears_the_posterior_mean_about_the_image():
    image = 30 * blobs(SHAPE, 1) + np.float32(200) * (np.indices(SHAPE) == 4).all(axis=0)
    obs, blur = OBS.rescale(OBS.noise), lambda x: ndimage.convolve(x, KERNEL, mode="nearest")
    sd = 0.3 * np.minimum(np.sqrt(blur((image - blur(image)) ** 2)), image).ravel()
    sd = 1 / (1 / sd + 1 / 25)
    matrix, weight = dft_matrix(POINTS, SHAPE), WEIGHT * float(OBS.noise) ** 2
    hessian = weight * (matrix.conj().T @ matrix).real + np.diag(sd**-2.0)
    step = np.linalg.solve(hessian, np.ravel(obs.residual(image)))
    assert error(polished(obs, image, 60) - image, step.reshape(SHAPE)) < 1e-3


def test_unrolled_admm_with_a_linear_denoiser_nears_the_posterior_mean():
    wiener = lambda image, sigma: image / (1 + sigma**2 / 100)  # variance 100 noise^2
    model = uq.UnrolledADMM(wiener, steps=150, inner_steps=4)
    matrix, variance = dft_matrix(POINTS, SHAPE), 100 * float(OBS.noise) ** 2
    hessian = WEIGHT * (matrix.conj().T @ matrix).real + np.eye(90) / variance
    expected = np.linalg.solve(hessian, WEIGHT * (matrix.conj().T @ OBS.data).real)
    assert error(model(OBS.compress()).image, expected.reshape(SHAPE)) < 0.01


def test_no_weights_make_the_gunet_blow_up():
    """With steps hundreds of times too long, and no guard, 30 passes would overflow."""
    model = jax.tree.map(np.float32, shaken(uq.GUNet(KEY, (4,), passes=30), 0, size=1.0))
    assert model(OBS.compress()).status.ok


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="passes"):
        uq.GUNet(KEY, passes=0)
    with pytest.raises(ValueError, match="steps"):
        uq.UnrolledADMM(lambda x, sigma: x, steps=2.5)
    with pytest.raises(ValueError, match="2-D"):
        MODELS["unet"]()(observe(uq.NUFFT(random_points(9, 1), (8,)), np.ones(8), 1.0))
