"""Diffusion samplers with exact denoisers, and the score network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from posteriors import SHAPE, Wiener, gaussian, judge, toy
from problems import KEY, direct, error

import jaxuq as uq
from jaxuq.training import Noisy, train

DRAWS = 48


@pytest.mark.full
@pytest.mark.parametrize("kind", ["direct", "masked", "scattered"])
def test_the_default_recovers_a_gaussian_posterior_in_any_units(kind):
    exact = gaussian(kind)
    for unit in (1.0, 1e-6, 1e6):
        sampler = uq.Diffusion(Wiener(np.float32(exact.variance / unit**2)), DRAWS)
        draws = sampler(KEY, exact.obs.rescale(unit))
        ratio, error = judge(draws, exact, unit)
        assert draws.status.ok and ratio == pytest.approx(1, abs=0.1)
        assert error < 1.3 / np.sqrt(DRAWS)


def test_the_default_recovers_the_toy_posterior():
    images = uq.Diffusion(Wiener(1.0), 4)(KEY, toy()).images
    assert images.mean() == pytest.approx(0.8, abs=0.03)
    assert images.std() == pytest.approx(np.sqrt(0.2), rel=0.1)


ORACLES = {
    # Held at one level, annealed Langevin has the precision 1 / (1 + s^2) + 1 / (0.25 + s^2), and
    # the last step then multiplies by 1 / (1 + s^2).
    "annealed": (
        uq.AnnealedLangevin(0.01, 1.0, 1),
        1500,
        (0.5, 0.5),
        (2 / 2.8 / 1.25, 1 / 2.8 / 1.25**2),
    ),
    "dps": (uq.DPS(), 2000, (100.0, 0.003), (0.982, 0.125)),
    "moments": (uq.MomentMatching(1), 2000, (100.0, 0.003), (0.8, 0.2)),
    "gibbs": (uq.SplitGibbs(100), 20, (0.3, 0.3), (0.7463 / 1.09, 0.2537 / 1.09**2)),
}


@pytest.mark.full
@pytest.mark.parametrize("name", ORACLES)
def test_each_guidance_has_its_known_bias(name):
    guidance, steps, sigmas, (mean, variance) = ORACLES[name]
    sampler = uq.Diffusion(Wiener(1.0), 16, guidance, steps=steps, sigmas=sigmas)
    images = sampler(KEY, toy()).images
    # Four standard errors of 16,384 values.
    assert images.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance) / 128)
    assert images.var() == pytest.approx(variance, rel=4 * np.sqrt(2) / 128)


@uq.pytree
class TwoModes:
    """The exact denoiser of white noise of SD 0.5 about +pattern (with chance 0.3) or -pattern."""

    pattern: jax.Array

    def __call__(self, image, sigma):
        spread = 0.25 + sigma**2
        mode = self.pattern * jnp.tanh(jnp.sum(image * self.pattern) / spread + np.log(3 / 7) / 2)
        return mode + 0.25 / spread * (image - mode)


def mode_weight(noise, odds, pattern):
    """The share of draws in the first mode, and its true weight. Half of the pixels are seen."""
    seen = np.arange(16).reshape(4, 4) % 2 == 0
    y = np.full(8, np.log(odds) * (0.25 + noise**2) / 8)
    obs = uq.Measurements(uq.Inpainting(seen), y, noise**-2)
    images = uq.Diffusion(TwoModes(np.resize(pattern, (4, 4))), 2000)(KEY, obs).images
    return np.mean(images[:, ~seen].sum(axis=1) > 0), 3 * odds / (3 * odds + 7)


@pytest.mark.parametrize(
    ("noise", "odds", "pattern"),
    [
        (2.0, 5.0, [0.5]),
        pytest.param(0.5, 0.5, [0.5], marks=pytest.mark.full),
        pytest.param(0.05, 1.0, [0, 1.5], marks=pytest.mark.full),  # they differ where none see
    ],
)
@pytest.mark.slow
def test_the_default_weighs_two_modes(noise, odds, pattern):
    found, expected = mode_weight(noise, odds, pattern)
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.full
def test_sharp_data_between_two_modes_count_for_too_little():
    found, expected = mode_weight(0.5, 7.0, [0.5])
    assert expected - 0.13 < found < expected


def test_draws_from_a_prior():
    variance = gaussian("direct").variance
    images = uq.sample_prior(KEY, Wiener(variance), SHAPE, (300.0, 0.01), draws=16)
    power = np.abs(np.fft.fft2(images, norm="ortho")) ** 2 / variance
    assert power[:, variance > 3].mean() == pytest.approx(1, abs=0.1)
    assert power.mean() == pytest.approx(1, abs=0.05)


def test_a_score_network_starts_as_its_gaussian_prior():
    variance, x = gaussian("direct").variance, np.random.default_rng(0).normal(size=SHAPE)
    network = uq.networks.ScoreNetwork(KEY, (4,), variance=variance)
    expected = -np.fft.ifft2(np.fft.fft2(x) / (variance + 4)).real
    assert error(network.score(x, 2.0), expected) < 1e-4


@pytest.mark.full
def test_score_matching_learns_a_prior_that_is_not_gaussian():
    signs = lambda key: jax.random.rademacher(key, (8, 8), jnp.float32)
    network = uq.networks.ScoreNetwork(KEY, (32,), variance=1.0)
    examples = Noisy(signs, sigma=(0.05, 10.0))
    network = train(KEY, network, examples, 8000, batch=8, progress=False).model
    x = signs(KEY) + 0.6 * jax.random.normal(jax.random.key(1), (8, 8))
    exact = jnp.tanh(x / 0.36)
    assert error(network(x, 0.6), exact) < error(x / 1.36, exact) / 2
    images = uq.sample_prior(KEY, network, (8, 8), (10.0, 0.05), draws=16)
    assert np.mean(np.abs(np.abs(images) - 1) < 0.3) > 0.8  # a Gaussian has 0.29 there


@pytest.mark.full
def test_progress_is_shown(capsys):
    obs = direct(np.ones((4, 4)))
    uq.Diffusion(Wiener(1.0), 2, steps=20, progress=True)(KEY, obs)
    uq.MYULA(uq.GaussianPrior(1.0), 8, progress=True)(KEY, obs)
    jax.effects_barrier()
    shown = capsys.readouterr().err
    assert "diffusion" in shown and "burn-in" in shown and "sampling" in shown


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.Diffusion(uq.GaussianPrior(1.0)), "denoiser"),
        (lambda: uq.Diffusion(Wiener(1.0), guidance="dps"), "guidance"),
        (lambda: uq.Diffusion(Wiener(1.0), steps=1), "steps"),
        (lambda: uq.Diffusion(Wiener(1.0), sigmas=(0.1, 10)), "lower last"),
        (lambda: uq.AnnealedLangevin(step=0), "step"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
