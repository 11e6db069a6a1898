import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import KEY, Dirty, direct

import jaxuq as uq

SHAPE = (20, 20)
OBS = direct(np.zeros(SHAPE))


@uq.pytree
class Thresholded:
    """Error bars of width 1 around the data, of which it drops all under `cut`."""

    cut: float = 0.0
    fails_above: float = np.inf

    @jax.jit
    def __call__(self, key, obs):
        y = obs.residual(jnp.zeros(obs.shape))
        width = jnp.full(obs.shape, obs.noise)
        status = uq.Status(diverged=y[0, 0] > self.fails_above)
        return uq.Interval(jnp.where(abs(y) > self.cut, y, 0), width, width, status)


def sparse_skies(count, seed):
    rng = np.random.default_rng(seed)
    return (rng.random((count, *SHAPE)) < 0.04) * 10 ** rng.uniform(1, 2.5, (count, *SHAPE))


def misses(method, truths):
    keys = jax.random.split(jax.random.key(1), len(truths))
    bars = jax.vmap(lambda key, x: method(key, OBS.simulate(key, x)))(keys, truths)
    return np.asarray(bars.score(truths) > 1), np.asarray(bars.center)


def mean_and_error(missed, mask):
    rates = [m[keep].mean() for m, keep in zip(missed, mask, strict=True) if keep.any()]
    return np.mean(rates), np.std(rates) / np.sqrt(len(rates))


def test_gaussian_errors_get_the_gaussian_quantile():
    method = uq.calibrate(KEY, Thresholded(), OBS, np.zeros((200, *SHAPE)), bands=(), source=None)
    # 1.6668 is the two-sided normal quantile for the risk 0.1 - 0.9 / 200.
    assert method(KEY, OBS).above[0, 0] == pytest.approx(1.6668, abs=0.02)


@pytest.mark.parametrize("rule", [uq.CRC(0.1), uq.RCPS(0.1, 0.1)], ids=["crc", "rcps"])
def test_empty_sky_cannot_hide_missed_sources(rule):
    method, truths, fresh = Thresholded(20.0), sparse_skies(100, 0), sparse_skies(200, 1)
    pooled = uq.calibrate(KEY, method, OBS, truths, rule, bands=(), source=None)
    assert mean_and_error(misses(pooled, fresh)[0], fresh > 10)[0] > 0.15
    missed, center = misses(uq.calibrate(KEY, method, OBS, truths, rule), fresh)
    for mask in (fresh > 10, center <= 3, (center > 10) & (center <= 30), center > 100):
        rate, error = mean_and_error(missed, mask)
        assert rate <= 0.1 + 2 * error


def test_each_band_gets_its_own_scale():
    def doubled_when_bright(key, obs):
        bars = Thresholded()(key, obs)
        width = jnp.where(bars.center > 100, 0.25, 1) * bars.above
        return uq.Interval(bars.center, width, width)

    method = uq.calibrate(KEY, doubled_when_bright, OBS, 4 * sparse_skies(150, 0), source=None)
    assert method.adjustment.scales[-1] / method.adjustment.scales[0] == pytest.approx(4, rel=0.1)


def test_bands_that_few_images_reach_are_joined_and_the_guarantee_says_so():
    truths = np.zeros((30, *SHAPE))
    truths[:, :5], truths[:3, 0] = 6, 500
    method = uq.calibrate(KEY, Thresholded(), OBS, truths)
    assert np.isfinite(method.adjustment.scales).all()
    assert "divided at 3 times" in str(method.guarantee)
    assert "brighter than 5 times" in str(method.guarantee)


def test_batches_and_units_change_nothing():
    truths = sparse_skies(30, 0)
    scales = lambda obs, t: uq.calibrate(KEY, Thresholded(), obs, t).adjustment.scales
    expected = scales(OBS, truths)
    np.testing.assert_array_equal(scales(OBS, [truths[:7], truths[7], truths[8:]]), expected)
    np.testing.assert_allclose(scales(OBS.rescale(1e6), truths / 1e6), expected, rtol=1e-3)


def test_a_flux_is_calibrated_as_one_number():
    def flux(key, obs):
        return uq.Interval(obs.residual(jnp.zeros(SHAPE)).sum(), obs.noise, obs.noise)

    method = uq.calibrate(KEY, flux, OBS, sparse_skies(400, 0), target=jnp.sum)
    assert method(KEY, OBS).above == pytest.approx(1.645 * 20, rel=0.15)
    with pytest.raises(ValueError, match="same target"):
        uq.calibrate(KEY, flux, OBS, sparse_skies(9, 0))


def test_the_target_is_the_methods_own():
    sampler, truths = uq.Bootstrap(Dirty(), 4, []), sparse_skies(12, 0)
    method = uq.Spread(sampler, target=jnp.negative)
    for wrapped in (method, jax.jit(method)):
        assert uq.calibrate(KEY, wrapped, OBS, truths).adjustment.scales.max() < 10
    with pytest.raises(ValueError, match="same target"):
        uq.calibrate(KEY, uq.Spread(sampler), OBS, truths, target=jnp.negative)
    with pytest.raises(TypeError, match="Spread"):
        uq.calibrate(KEY, sampler, OBS, truths)


def test_failed_images_are_counted_as_missed():
    truths = np.zeros((60, *SHAPE))
    method = Thresholded(0.0, 50.0)
    scale = lambda: uq.calibrate(KEY, method, OBS, truths, bands=()).adjustment.scales[0]
    before = scale()
    truths[:3, 0, 0] = 100
    assert scale() > before + 0.2
    truths[:6, 0, 0] = 100
    with pytest.raises(uq.MethodFailed, match=r"failed on 6 of 60.*diverged"):
        scale()


@pytest.mark.parametrize(
    ("truths", "message"),
    [
        (np.zeros((24, *SHAPE)), "at least 25 calibration images, not 24"),
        (np.zeros((30, 20, 21)), "shape"),
        (np.full((30, *SHAPE), np.nan), "NaN"),
        (iter(np.zeros((30, *SHAPE))), "more than once"),
    ],
)
def test_bad_truths_are_named(truths, message):
    with pytest.raises((ValueError, TypeError), match=message):
        uq.calibrate(KEY, Thresholded(), OBS, truths, uq.RCPS())


def test_a_calibration_refuses_another_image_size():
    method = uq.calibrate(KEY, Thresholded(), OBS, sparse_skies(20, 0))
    with pytest.raises(ValueError, match="calibrated for"):
        method(KEY, direct(np.zeros((5, 5))))
