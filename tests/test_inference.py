"""Empirical Bayes, the evidence, and numpyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions
from numpyro.infer import MCMC, NUTS
from posteriors import toy
from problems import KEY, blobs, direct, observe, random_points
from scipy import integrate, stats

import jaxuq as uq
from jaxuq.priors.daubechies import compose


@pytest.mark.slow
def test_empirical_bayes_finds_a_gaussians_variance():
    y = np.random.default_rng(0).normal(0, np.sqrt(1.25), (32, 32))
    for start in (1e-6, 1e6):
        tuned = uq.empirical_bayes(KEY, uq.GaussianPrior(start), direct(y, 0.5))
        assert tuned.prior.variance == pytest.approx(np.mean(y**2) - 0.25, rel=0.02)


@pytest.mark.full
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_empirical_bayes_recovers_a_wavelet_strength(unit):
    rng, shape = np.random.default_rng(0), (96, 96)
    details = rng.laplace(0, 1 / 3, shape) * np.any(np.indices(shape) % 2, axis=0)
    truth = compose([details, rng.laplace(0, 1 / 3, (48, 48))], 2)
    obs = observe(uq.MaskedFourier(rng.random(shape) < 0.5), truth, 100.0).rescale(unit)
    tuned = uq.empirical_bayes(KEY, uq.WaveletPrior(unit, order=2, levels=1), obs)
    np.testing.assert_allclose(tuned.prior.strength, 3 * unit, rtol=0.05)


@pytest.mark.full
def test_empirical_bayes_recovers_the_strength_of_total_variation():
    # In one dimension, that prior is a random walk with Laplace steps.
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.laplace(0, 1 / 2, 10_000)) + rng.normal(0, 0.3, 10_000)
    tuned = uq.empirical_bayes(KEY, uq.TotalVariation(), direct(y, 0.3))
    assert tuned.prior.strength == pytest.approx(2, rel=0.05)


def test_the_evidence_of_a_gaussian():
    found = uq.evidence(KEY, uq.GaussianPrior(1.0), toy((8, 8)))
    exact = 64 * (-1.430510 + np.log(0.5 * np.sqrt(2 * np.pi)))
    assert abs(found.log - exact) < 3 * found.sd < 2.5
    assert found.information == pytest.approx(64 * (np.log(5) + 0.2 + 0.64 - 1) / 2, rel=0.15)


@pytest.mark.full
def test_the_evidence_of_data_that_say_almost_nothing():
    y = np.random.default_rng(0).normal(size=(8, 8))
    found = uq.evidence(KEY, uq.GaussianPrior(1e-4), direct(y))
    assert found.log == pytest.approx(-np.sum(y**2) / 2.0002 - 32e-4, abs=0.03)


def log_evidence(y, sigma, potential, low=-np.inf):
    """Of independent pixels, by quadrature."""
    total = lambda f: integrate.quad(f, max(low, -40), 40, points=[0.0, *y[:1]], limit=200)[0]
    each = [total(lambda x, v=v: np.exp(-potential(x) - ((x - v) / sigma) ** 2 / 2)) for v in y]
    return np.sum(np.log(each) - np.log(total(lambda x: np.exp(-potential(x)))))


@pytest.mark.full
@pytest.mark.parametrize("name", ["ridge", "wavelet", "positive"])
def test_the_evidence_of_other_priors(name):
    y, variance = np.random.default_rng(0).laplace(size=(8, 8)), None
    if name == "ridge":
        prior, variance = uq.RidgePrior([[[1]]], [-0.5, 0.5], [[-0.5, 0.5]], 2.0), 9.0
        huber = lambda x: x**2 if abs(x) < 0.5 else abs(x) - 0.25
        exact = log_evidence(y.ravel(), 0.5, lambda x: huber(x) + x**2 / 18)
    elif name == "wavelet":
        prior, exact = uq.WaveletPrior(1.0, order=1, levels=1), log_evidence(y.ravel(), 0.5, abs)
        y = compose([y * np.any(np.indices(y.shape) % 2, axis=0), y[::2, ::2]], 1)
    else:
        prior, y = uq.Positive(uq.GaussianPrior(1.0)), y[:4, :4]
        exact = log_evidence(y.ravel(), 0.5, lambda x: x**2 / 2, 0)
    found = uq.evidence(KEY, prior, direct(y, 0.5), variance=variance)
    assert abs(found.log - exact) < 3 * found.sd


@pytest.mark.full
def test_the_evidence_scatters_by_its_stated_sd():
    run = lambda key: uq.evidence(key, uq.GaussianPrior(1e-12), toy((8, 8)).rescale(1e6), live=64)
    found = jax.lax.map(run, jax.random.split(KEY, 20))
    scores = (found.log - 64 * (-1.430510 + np.log(0.5 * np.sqrt(2 * np.pi)))) / found.sd
    assert abs(scores.mean()) < 3 / np.sqrt(20) and 0.55 < scores.std() < 1.5


def nuts(model, draws):
    run = MCMC(
        NUTS(model),
        num_warmup=300,
        num_samples=draws,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    run.run(KEY)
    return run.get_samples()


@pytest.mark.full
def test_nuts_and_the_langevin_samplers_agree():
    shape, prior = (6, 6), uq.Positive(uq.TotalVariation(3.0))
    obs = observe(uq.NUFFT(random_points(12), shape), blobs(shape) / 3, 1.0).compress()

    def model():
        uq.numpyro.likelihood("data", obs, uq.numpyro.image("sky", prior, obs))

    reference = nuts(model, 3000)["sky"]
    assert np.abs(stats.skew(reference)).max() > 0.4  # it is not Gaussian
    for kind in (uq.MYULA, uq.SKROCK, uq.ProximalMALA):
        chains = kind(prior, 2000)(KEY, obs)
        assert chains.status.ok
        assert np.abs((chains.center - reference.mean(axis=0)) / chains.sd).max() < 0.2
        np.testing.assert_allclose(chains.sd, reference.std(axis=0), rtol=0.12)


@pytest.mark.full
def test_nuts_fits_a_flux_and_the_noise_through_the_nufft():
    shape = 8, 8
    obs = observe(uq.NUFFT(random_points(300), shape), 2 * blobs(shape), 0.25)
    obs = uq.Measurements(obs.operator, obs.data, 1.0)  # understates the noise twofold

    def model():
        flux = numpyro.sample("flux", distributions.Normal(0, 100))
        factor = numpyro.sample("factor", distributions.LogNormal(0, 2))
        uq.numpyro.likelihood("data", obs, flux * blobs(shape), factor)

    found, template = nuts(model, 500), obs.operator.forward(blobs(shape))
    best = jnp.vdot(template, obs.data).real / (power := jnp.vdot(template, template).real)
    factor = np.sqrt(obs.chi2(best * blobs(shape)) / 600)
    assert found["factor"].mean() == pytest.approx(float(factor), rel=0.01)
    assert abs(found["flux"].mean() - best) < 0.2 * found["flux"].std()
    assert found["flux"].std() == pytest.approx(float(factor / np.sqrt(power)), rel=0.12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.evidence(KEY, uq.TotalVariation(), toy()), "give a variance"),
        (lambda: uq.evidence(KEY, uq.GaussianPrior(1.0), toy((99, 99))), "at most 4096"),
        (lambda: uq.evidence(KEY, uq.GaussianPrior(1.0), toy((8, 8)), max_rounds=35), "step limit"),
        (lambda: uq.empirical_bayes(KEY, uq.Positive(), toy()), "flat prior"),
        (lambda: uq.numpyro.likelihood("data", toy(), np.ones(3)), "shape"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, uq.MethodFailed), match=message):
        make()
