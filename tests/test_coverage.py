"""Coverage tests, on samplers whose faults are known."""

import jax
import numpy as np
import pytest
from posteriors import toy
from problems import KEY

import jaxuq as uq
from jaxuq.trust.curves import uniform_band


@uq.pytree
class Toy:
    """Draws from N(gain y + bias, sd^2). Under a prior N(0, 1), 0.8, 0 and 0.2^0.5 are exact."""

    gain: float = 0.8
    bias: float = 0.0
    sd: float = 0.2**0.5

    @jax.jit
    def __call__(self, key, obs):
        mean = self.gain * obs.residual(np.zeros(obs.shape)) + self.bias
        images = mean + self.sd * jax.random.normal(key, (8, *obs.shape))
        return uq.Draws(images.mean(axis=0), images)


def report(method, side=16, count=100, **options):
    truths = np.random.default_rng(0).standard_normal((count, side, side), np.float32)
    return uq.check_coverage(uq.Simulations(KEY, method, toy((side, side)), truths), **options)


def failing(found):
    return {name for name, curve in found.curves.items() if not curve.passes}


@pytest.mark.slow
def test_an_exact_sampler_passes_on_65536_pixels():
    found = report(Toy(), 256, 60, prior=uq.GaussianPrior(1.0), regions={"top": np.tri(256) == 0})
    assert {"all pixels", "3 to 10 x noise", "region top", "ball", "HPD", "TARP"} <= {*found.curves}
    assert found and "No test finds fault" in str(found)
    assert found.radius_ratio == pytest.approx(1, abs=0.003)


def test_a_narrow_sampler_fails():
    found = report(Toy(sd=0.2**0.5 / 2), prior=uq.GaussianPrior(1.0))
    assert not found and "do not hold" in str(found)
    assert {found.curves[name].verdict for name in ("all pixels", "ball", "HPD")} == {
        "under-covers"
    }
    assert len(found.figure().axes) == len(found.curves)


def test_a_wide_and_a_biased_sampler_fail():
    assert report(Toy(sd=0.6)).curves["all pixels"].verdict == "over-covers"
    assert "ball" in failing(report(Toy(bias=0.15)))


def test_only_a_reference_from_the_data_unmasks_the_prior():
    assert failing(report(Toy(gain=0.0, sd=1.0))) == {"TARP"}
    assert report(
        Toy(gain=0.0, sd=1.0), references=np.random.default_rng(1).normal(size=(100, 16, 16))
    )


def test_exact_draws_fail_no_more_often_than_the_significance():
    def fails(rng):
        # Pixels move together, and a third are pinned at zero, so most ranks there are ties.
        images = rng.normal(size=(25, 5, 1)) + 0.3 * rng.normal(size=(25, 5, 20))
        images = np.maximum(images, -0.4) + 0.4
        cases = uq.Predictions(images[:, 0], samples=images[:, 1:], noise=0.1)
        return not uq.check_coverage(cases, seed=rng.integers(10**6))

    rng = np.random.default_rng(0)
    assert sum(fails(rng) for _ in range(100)) <= 5 + 2 * np.sqrt(4.75)


def test_intervals_half_as_wide_cover_what_a_gaussian_says():
    truths = np.random.default_rng(0).normal(size=(50, 40, 40))
    check = lambda width: uq.check_coverage(uq.Predictions(truths, 0 * truths, width))
    narrow, right, wide = map(check, (1.645 / 2, 1.645, 3.0))
    assert narrow.curves["all pixels"].at(0.9) == pytest.approx(0.589, abs=0.006) and not narrow
    assert right and right.curves["ball"].passes
    assert wide and wide.curves["all pixels"].verdict == "over-covers"
    assert uniform_band(500, 0.05) == pytest.approx(0.0607, abs=1e-4)


def test_exact_draws_pass_when_all_pixels_move_together():
    rng, passes = np.random.default_rng(0), []
    for seed in range(10):
        images = rng.normal(size=(150, 200, 1)) + np.zeros(4)
        passes.append(
            uq.check_coverage(uq.Predictions(images[:, 0], samples=images[:, 1:]), seed=seed).passes
        )
    assert sum(passes) >= 9


def test_few_images_can_show_a_fault_and_an_infinite_width_is_none():
    truths, width = np.random.default_rng(0).normal(size=(5, 64, 64)), np.full((5, 64, 64), 1.45)
    width[:, 0, 0] = np.inf
    found = uq.check_coverage(uq.Predictions(truths, 0 * truths, width))
    assert not found and found.curves["all pixels"].at(0.9) == pytest.approx(0.853, abs=0.01)


def test_a_failed_image_covers_nothing():
    truths = np.zeros((10, 4))
    estimates = np.where(np.arange(10)[:, None] < 3, np.nan, truths)
    found = uq.check_coverage(uq.Predictions(truths, estimates, 1.0))
    assert found.failures == 3 and found.curves["all pixels"].at(0.9) == pytest.approx(0.7)
