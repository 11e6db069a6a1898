"""The Langevin samplers, against exact posteriors and their own known biases."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from posteriors import SHAPE, Wiener, gaussian, judge, toy
from problems import KEY, direct
from scipy import stats

import jaxuq as uq
from jaxuq.reconstructors.operator_norm import SAFETY
from jaxuq.samplers.langevin.kernels import stable_step
from jaxuq.samplers.moments import Moments

DRAWS = 200
SAMPLERS = {
    "ula": lambda variance: uq.ULA(uq.GaussianPrior(variance), DRAWS),
    "myula": lambda variance: uq.MYULA(uq.GaussianPrior(variance), DRAWS),
    "skrock": lambda variance: uq.SKROCK(uq.GaussianPrior(variance), DRAWS),
    "mala": lambda variance: uq.ProximalMALA(uq.GaussianPrior(variance), DRAWS),
    "pnp": lambda variance: uq.PnPULA(Wiener(variance), DRAWS),
    "exact": lambda variance: uq.GaussianPosterior(uq.GaussianPrior(variance), DRAWS),
}
QUICK = {"myula masked", "skrock scattered", "exact scattered"}
CASES = [
    pytest.param(name, kind, marks=[] if f"{name} {kind}" in QUICK else [pytest.mark.full])
    for name in SAMPLERS
    for kind in ("direct", "masked", "scattered")
]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_defaults_recover_a_gaussian_posterior_in_any_units(name, kind):
    exact = gaussian(kind)
    for unit in (1.0, 1e-6, 1e6):
        draws = SAMPLERS[name](np.float32(exact.variance / unit**2))(KEY, exact.obs.rescale(unit))
        ratio, error = judge(draws, exact, unit)
        assert draws.status.ok and draws.images.shape == (DRAWS, *SHAPE)
        assert ratio == pytest.approx(1, abs=0.1) and error < 2 / np.sqrt(DRAWS)


@pytest.mark.full
@pytest.mark.parametrize("name", ["myula", "skrock"])
def test_wide_holes_do_not_spoil_the_pixels_that_are_seen(name):
    seen = np.random.default_rng(0).random((16, 16)) < 0.7
    chains = SAMPLERS[name](100.0)(
        KEY, uq.Measurements(uq.Inpainting(seen), np.ones(seen.sum()), 1)
    )
    ratio = chains.sd / np.where(seen, 1.01**-0.5, 10)
    assert chains.status.ok
    np.testing.assert_allclose([np.median(ratio[seen]), np.median(ratio[~seen])], 1, atol=0.1)


@pytest.mark.full
@pytest.mark.parametrize("variance", [1e-2, 1e-4])
@pytest.mark.parametrize("kind", [uq.PnPULA, uq.Diffusion])
def test_a_denoisers_prior_may_be_far_narrower_than_the_noise(kind, variance):
    variance = variance**1.5 if kind is uq.Diffusion else variance
    draws = kind(Wiener(variance), 32)(KEY, direct(np.random.default_rng(0).normal(size=(16, 16))))
    assert draws.status.ok and draws.images.std() == pytest.approx(np.sqrt(variance), rel=0.1)


@pytest.mark.full
@pytest.mark.parametrize("name", [*SAMPLERS, "diffusion"])
def test_each_calibrates_through_spread(name):
    sampler = uq.Diffusion(Wiener(1.0), 16) if name == "diffusion" else SAMPLERS[name](1.0)
    truths = np.random.default_rng(0).normal(size=(60, 6, 6))
    method = uq.calibrate(KEY, uq.Spread(sampler), toy((6, 6)), truths, bands=(), source=None)
    bars = method(KEY, toy((6, 6)))
    # Conformal risk control on 60 images allows 8.5% of misses.
    assert bars.above.mean() == pytest.approx(stats.norm.isf(0.0425) * np.sqrt(0.2), rel=0.12)


def variance_ratio(kind, step, **options):
    """Of a chain on the toy posterior, with this step times its precision."""
    sampler = kind(uq.GaussianPrior(1.0), 8, step=step * SAFETY, stride=50, thinning=1, **options)
    chains = sampler(KEY, toy())
    return float(jnp.mean(chains.sd**2 + (chains.center - 0.8) ** 2) / 0.2)


@pytest.mark.full
def test_an_euler_step_of_one_over_the_precision_doubles_the_variance():
    assert variance_ratio(uq.MYULA, 1.0) == pytest.approx(2, rel=0.01)


@pytest.mark.slow
def test_skrock_shrinks_the_variance_of_stiff_modes_by_the_known_factors():
    assert stable_step(10) == pytest.approx(172.98333)
    for step, expected in ((1.0, 0.97616), (10.0, 0.89058)):
        assert variance_ratio(uq.SKROCK, step, stages=10) == pytest.approx(expected, rel=0.01)


LAPLACE = uq.WaveletPrior(1.0, order=1, levels=1)  # white, of variance 2


@pytest.mark.full
def test_mala_is_exact_for_any_step():
    for step in (0.5, 3.0):
        sampler = uq.ProximalMALA(LAPLACE, 8, stride=2000, step=step, thinning=8)
        chains = sampler(KEY, direct(np.zeros((2, 2)), 1e3))
        # Squares of Laplace variables have an SD of 2.2 times their mean.
        assert jnp.mean(chains.sd**2) == pytest.approx(2, rel=4 * 2.2 / np.sqrt(4 * 4000))


@pytest.mark.full
@pytest.mark.parametrize("kind", [uq.SKROCK, uq.MYULA, uq.ProximalMALA])
def test_positivity_gives_a_truncated_normal(kind):
    y = np.tile([-1.0, 0, 2, 5], (64, 1))
    chains = kind(uq.Positive(), 400, quantiles=(0.1, 0.5, 0.95))(KEY, direct(y))
    exact = stats.truncnorm(-y[0], np.inf, y[0])
    assert chains.status.ok and chains.images.min() >= 0
    bias = np.abs(chains.center.mean(axis=0) - exact.mean()) / exact.std()
    assert bias.max() < (0.04 if kind is uq.ProximalMALA else 0.1)  # the others round the wall
    np.testing.assert_allclose(chains.sd.mean(axis=0), exact.std(), rtol=0.1)
    expected = exact.ppf(np.array([0.1, 0.5, 0.95])[:, None])
    np.testing.assert_allclose(chains.quantiles.mean(axis=1), expected, atol=0.1)


@pytest.mark.full
@pytest.mark.parametrize("kind", [uq.MYULA, uq.SKROCK])
def test_rounding_a_sparse_prior_keeps_its_variance(kind):
    chains = kind(LAPLACE, DRAWS)(KEY, direct(np.zeros(SHAPE), 1e3))
    assert chains.status.ok and jnp.mean(chains.sd) == pytest.approx(np.sqrt(2), rel=0.05)


@pytest.mark.full
def test_a_denoiser_acts_as_its_prior_blurred():
    sampler = uq.PnPULA(Wiener(1.0), DRAWS, sigma=2.0, step=0.02)  # the prior N(0, 1 + 1)
    chains = sampler(KEY, toy())
    assert chains.center.mean() == pytest.approx(4 / 4.5, abs=0.01)
    assert jnp.mean(chains.sd**2) == pytest.approx(1 / 4.5, rel=0.03)


@pytest.mark.full
def test_chains_that_cannot_mix_say_so():
    exact = gaussian("masked")
    slow = uq.MYULA(uq.GaussianPrior(exact.variance), DRAWS, precondition=False, max_thinning=1)
    chains = slow(KEY, exact.obs)
    assert chains.status.not_mixed and np.median(chains.r_hat) > 1.3


def moments_of(chains):
    zero = jnp.zeros((chains.shape[1], 2, *chains.shape[2:]))
    first = Moments(jnp.ones(()), jnp.zeros(()), zero, zero)
    return jax.lax.scan(lambda moments, x: (moments.add(x), None), first, chains)[0]


def test_diagnostics_of_an_autoregression():
    white, rho = np.random.default_rng(0).normal(size=(400, 8, 2000)), 0.6
    chains = white.copy()
    for step in range(1, 400):
        chains[step] = rho * chains[step - 1] + np.sqrt(1 - rho**2) * white[step]
    moments = moments_of(chains)
    np.testing.assert_allclose(moments.variance, chains.var(axis=(0, 1), ddof=1), rtol=1e-4)
    assert np.median(moments.ess) == pytest.approx(3200 * (1 - rho) / (1 + rho), rel=0.07)
    assert moments.is_mixed and moments.r_hat.max() < 1.05
    wider, stuck = chains.copy(), chains.copy()
    wider[:, 0] *= 3
    stuck[:, 0, :40] += 3
    assert not moments_of(wider).is_mixed and not moments_of(stuck).is_mixed


@pytest.mark.slow
def test_chains_share_devices():
    chains = uq.AcrossDevices(uq.MYULA(uq.GaussianPrior(1.0), 48))(KEY, toy())
    assert chains.status.ok and len(chains.images) == 96 and len(chains.moments.means) == 16
    assert not np.array_equal(chains.images[0], chains.images[48])
    np.testing.assert_allclose(chains.sd, chains.images.std(axis=0, ddof=1), rtol=1e-4)
    assert jnp.mean(chains.sd**2) == pytest.approx(0.2, rel=0.1)


@pytest.mark.full
def test_memory_does_not_grow_with_the_chain():
    def memory(stride):
        sampler = uq.SKROCK(uq.GaussianPrior(1.0), 8, stride=stride, quantiles=(0.5,))
        program = jax.jit(lambda obs: sampler(KEY, obs)).lower(toy()).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert memory(100_000) < 1.1 * memory(10)


FLAT = uq.GaussianPrior(1.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.ULA(LAPLACE), "use MYULA"),
        (lambda: uq.MYULA(FLAT, 0), "draws"),
        (lambda: uq.MYULA(FLAT, chains=1), "chains"),
        (lambda: uq.MYULA(FLAT, step=2.5), "not stable"),
        (lambda: uq.SKROCK(FLAT, step=180.0), "172.98"),
        (lambda: uq.SKROCK(FLAT, quantiles=(5, 95)), "between 0 and 1"),
        (lambda: uq.SKROCK(Wiener(1.0)), "neither"),
        (lambda: uq.PnPULA(FLAT), "denoiser"),
        (lambda: uq.GaussianPosterior(LAPLACE), "GaussianPrior"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
