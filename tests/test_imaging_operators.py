import jax
import numpy as np
import pytest
from problems import error
from scipy import ndimage, signal

import jaxuq as uq
from jaxuq.operators.blur import BOUNDARIES, Blur
from jaxuq.operators.inpainting import Inpainting

SHAPE = (6, 7)
MODES = {"periodic": "wrap", "zero": "constant", "reflect": "reflect"}
full = lambda *values: pytest.param(*values, marks=pytest.mark.full)


def random(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 1, shape).astype(np.float32)


def convolve(x, kernel, boundary):
    if boundary == "valid":
        return signal.convolve(x, kernel, "valid", "direct")
    return ndimage.convolve(x, kernel, mode=MODES[boundary])


def matrix(function, shape):
    basis = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.stack([function(image).ravel() for image in basis], axis=1)


X, KERNEL = random(SHAPE), random((3, 4), 1)
MASK = random(SHAPE, 2) < 0.4


@pytest.mark.parametrize(
    ("boundary", "shape", "size"),
    [
        *((boundary, SHAPE, KERNEL.shape) for boundary in BOUNDARIES),
        *(full(boundary, (9,), (2,)) for boundary in BOUNDARIES),
        *(full(boundary, (4, 5, 1, 3), (2, 3, 1, 2)) for boundary in BOUNDARIES),
        *(full(boundary, (3, 4), (8, 5)) for boundary in MODES),
    ],
)
def test_blur_and_its_noise_match_scipy(boundary, shape, size):
    x, kernel = random(shape), random(size, 1)
    blur, y = Blur(kernel, shape, boundary), convolve(x, kernel, boundary)
    dense = matrix(lambda image: convolve(image, kernel, boundary), shape)
    assert error(blur.forward(x), y) < 1e-6
    assert error(blur.adjoint(y).ravel(), dense.T @ y.ravel()) < 1e-6
    weight = random(y.shape, 2)
    expected = np.mean(weight.ravel() @ dense**2) ** -0.5
    assert uq.Measurements(blur, y, weight).noise == pytest.approx(expected, rel=1e-5)


def test_the_spectrum_of_a_periodic_blur_is_its_transfer_function():
    obs = uq.Measurements(Blur(KERNEL, SHAPE), X, 4.0)
    power = np.abs(np.fft.fft2(KERNEL, SHAPE)) ** 2
    assert error(obs.spectrum(), power / power.mean()) < 1e-5


def test_blur_is_differentiable_in_its_kernel():
    gradient = jax.jit(jax.grad(lambda k: (X * Blur(k, SHAPE, "reflect").forward(X)).sum()))
    dense = matrix(lambda kernel: convolve(X, kernel, "reflect"), KERNEL.shape)
    assert error(gradient(KERNEL).ravel(), X.ravel() @ dense) < 1e-5


def test_gaussian_blur_matches_scipy_and_is_differentiable_in_its_width():
    for sd in (0.8, (0.5, 1.2)):
        found = convolve(X, np.asarray(Blur.gaussian(sd, SHAPE).kernel), "periodic")
        assert error(found, ndimage.gaussian_filter(X, sd, mode="wrap")) < 1e-6
    peak = lambda sd: Blur.gaussian(sd, SHAPE, radius=8).kernel[8, 8]
    assert jax.jit(jax.grad(peak))(1.5) == pytest.approx(-1 / (np.pi * 1.5**3), rel=1e-4)


def test_inpainting_takes_pixels_in_c_order():
    operator, weight = Inpainting(MASK), random(MASK.sum())
    np.testing.assert_array_equal(operator.forward(X), X[MASK])
    np.testing.assert_array_equal(operator.adjoint(X[MASK]), X * MASK)
    obs = uq.Measurements(operator, X[MASK], weight)
    assert obs.noise == pytest.approx((weight.sum() / X.size) ** -0.5, rel=1e-5)
    assert error(obs.spectrum(), np.ones(SHAPE)) < 1e-5


@pytest.mark.full
@pytest.mark.parametrize("name", [*BOUNDARIES, "inpainting"])
def test_operators_keep_the_contract(name):
    operator = Inpainting(MASK) if name == "inpainting" else Blur(KERNEL, SHAPE, name)
    uq.testing.check_operator(operator)
    uq.testing.check_observation(uq.Measurements(operator, operator.forward(X), 4.0))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Blur(KERNEL, SHAPE, "wrap"), "boundary must be"),
        (lambda: Blur(KERNEL[0], SHAPE), "2-D kernel"),
        (lambda: Blur(KERNEL * 1j, SHAPE), "real"),
        (lambda: Blur(KERNEL * np.nan, SHAPE), "finite"),
        (lambda: Blur(KERNEL * 0, SHAPE), "zero"),
        (lambda: Blur(KERNEL, (3, 3), "valid"), "nothing valid"),
        (lambda: Blur(KERNEL, SHAPE).forward(X.T), "the image has shape"),
        (lambda: Blur(KERNEL, SHAPE, "valid").adjoint(X), "the data has shape"),
        (lambda: Blur.gaussian(0, SHAPE), "sd must be positive"),
        (lambda: Blur.gaussian((1, 2, 3), SHAPE), "one number or 2"),
        (lambda: Blur.gaussian(1, SHAPE, radius=1.5), "whole number"),
        (lambda: jax.jit(lambda sd: Blur.gaussian(sd, SHAPE))(1.0), "give a radius"),
        (lambda: uq.Measurements(Blur(KERNEL, SHAPE), X, 1.0).compress(), "only Fourier"),
        (lambda: Inpainting(X), "True and False"),
        (lambda: Inpainting(X < 0), "nothing"),
        (lambda: jax.jit(Inpainting)(MASK), "build Inpainting outside jit"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
