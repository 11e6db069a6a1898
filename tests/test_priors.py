import jax
import numpy as np
import pytest
import pywt
from hypothesis import given, settings, strategies as st
from problems import direct, error

import jaxuq as uq
from jaxuq.priors.daubechies import lowpass, transform

shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))
noise = lambda shape, seed=0: np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("order", [1, 2, 4, 8, 20])
def test_filters_are_daubechies(order):
    assert error(lowpass(order), pywt.Wavelet(f"db{order}").rec_lo) < 1e-7


@settings(max_examples=10)
@given(shapes, st.integers(1, 8))
def test_the_transform_is_orthonormal_at_any_size(shape, order):
    x = noise(shape)
    there_and_back = lambda x: (c := transform(x, order), transform(c, order, inverse=True))
    coefficients, back = jax.jit(there_and_back)(x)
    assert error(np.linalg.norm(coefficients), np.linalg.norm(x)) < 1e-5
    assert error(back, x) < 1e-5


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("order", [1, 3, 8])
def test_wavelet_prior_matches_pywavelets(order):
    x, options = noise((64, 48)), {"wavelet": f"db{order}", "mode": "periodization"}
    coefficients, layout = pywt.coeffs_to_array(pywt.wavedec2(x, level=3, **options))
    shrunk = pywt.array_to_coeffs(pywt.threshold(coefficients, 0.6), layout, "wavedec2")
    prior = uq.WaveletPrior(2.0, order, 3)
    assert error(prior.potential(x), 2 * np.abs(coefficients).sum()) < 1e-5
    assert error(prior.prox(x, 0.3), pywt.waverec2(shrunk, **options)) < 1e-5


def test_wavelet_prox_minimises_its_objective_at_an_odd_size():
    x, prior = noise((13, 21)), uq.WaveletPrior(np.array([1, 2, 0.5, 3]), 4, 3)
    cost = lambda z: 0.2 * prior.potential(z) + np.sum((z - x) ** 2) / 2
    best = prior.prox(x, 0.2)
    for seed in range(1, 20):
        nudge = 0.03 * noise(x.shape, seed)
        assert cost(best + nudge) >= cost(best) + 0.99 * np.sum(nudge**2) / 2


@pytest.mark.parametrize("shape", [(16, 16), (13, 22), (3, 2)])
def test_multiscale_gradient_is_that_of_its_potential(shape):
    x = noise(shape)
    prior = uq.MultiscalePrior().adapt(direct(x))
    assert error(prior.gradient(x), jax.jit(jax.grad(prior.potential))(x)) < 1e-4


@given(st.integers(0, 999), st.floats(-3, 2))
def test_multiscale_prior_is_convex_at_power_one(seed, decades):
    a, b = 10**decades * noise((2, 12, 9), seed)
    prior = uq.MultiscalePrior(power=1.0).adapt(direct(a))
    assert np.vdot(prior.gradient(a) - prior.gradient(b), a - b) >= 0


def test_curvature_is_the_hessian_of_an_empty_image():
    zero = np.zeros((32, 32), np.float32)
    prior = uq.MultiscalePrior().adapt(direct(zero))
    hessian = jax.jit(jax.jacfwd(prior.gradient))(zero).reshape(1024, 1024)
    waves = np.kron(*[np.fft.fft(np.eye(32), norm="ortho")] * 2)
    assert (
        error(np.sum(waves @ hessian * waves.conj(), 1), prior.curvature((32, 32)).ravel()) < 1e-3
    )


@pytest.mark.parametrize(
    "prior",
    [uq.GaussianPrior(2.0), uq.WaveletPrior(order=1), uq.Positive(uq.MultiscalePrior())],
    ids=["gaussian", "wavelet", "multiscale"],
)
def test_rescale_keeps_the_potential(prior):
    x = np.abs(noise((12, 9)))
    prior = prior.adapt(direct(x))
    assert error(prior.rescale(1e5).potential(x / 1e5), prior.potential(x)) < 1e-5


def test_positive_forbids_a_negative_pixel():
    assert uq.Positive().potential(np.array([1.0, 0])) == 0
    assert uq.Positive(uq.GaussianPrior(1.0)).potential(np.array([1.0, -1e-9])) == np.inf


@pytest.mark.parametrize(
    "make",
    [
        lambda: uq.GaussianPrior(0.0),
        lambda: uq.WaveletPrior(-1.0),
        lambda: uq.WaveletPrior(np.ones(2)),
        lambda: uq.WaveletPrior(order=0),
        lambda: uq.WaveletPrior().potential(np.ones((4, 4))),
        lambda: uq.MultiscalePrior(np.nan),
        lambda: uq.MultiscalePrior(power=3),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match=r"variance|strength|order|power"):
        make()
