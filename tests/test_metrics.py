import jax
import numpy as np
import pytest
from problems import blobs

from jaxuq.metrics import log_snr, psnr, snr, ssim

TRUTH = blobs((13, 16))
ESTIMATE = (TRUTH + 0.05 * np.random.default_rng(0).normal(size=TRUTH.shape)).astype(np.float32)


def direct_snr(x, y):
    return 20 * np.log10(np.linalg.norm(x) / np.linalg.norm(x - y))


def direct_log_snr(x, y, a=1e3):
    stretch = lambda image: np.log(1 + a * np.maximum(image, 0) / x.max()) / np.log(1 + a)
    return direct_snr(stretch(x), stretch(y))


def direct_psnr(x, y):
    return 10 * np.log10(np.ptp(x) ** 2 / np.mean((x - y) ** 2))


def direct_ssim(x, y):
    weights = np.exp(-np.sum((np.indices((11, 11)) - 5) ** 2, axis=0) / 4.5).ravel()
    c1, c2, values = (0.01 * np.ptp(x)) ** 2, (0.03 * np.ptp(x)) ** 2, []
    for i, j in np.ndindex(x.shape[0] - 10, x.shape[1] - 10):
        pair = np.stack([image[i : i + 11, j : j + 11].ravel() for image in (x, y)])
        (a, b), cov = np.average(pair, 1, weights), np.cov(pair, aweights=weights, ddof=0)
        luminance = (2 * a * b + c1) / (a**2 + b**2 + c1)
        values.append(luminance * (2 * cov[0, 1] + c2) / (np.trace(cov) + c2))
    return np.mean(values)


DIRECT = {snr: direct_snr, log_snr: direct_log_snr, psnr: direct_psnr, ssim: direct_ssim}


@pytest.mark.parametrize("metric", DIRECT)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e5)])
def test_metrics_match_their_formulas_in_any_units(metric, unit, offset):
    x, y = (np.float32(unit * image + offset) for image in (TRUTH, ESTIMATE))
    assert metric(x, y) == pytest.approx(DIRECT[metric](np.float64(x), np.float64(y)), rel=1e-5)


@pytest.mark.parametrize("metric", DIRECT)
def test_gradients_are_right_in_any_units_under_jit_and_vmap(metric):
    units = np.float32([1, 1e-20, 1e20])[:, None, None]
    gradients = jax.jit(jax.vmap(jax.grad(metric, (0, 1))))(units * TRUTH, units * ESTIMATE)
    dx, dy = np.random.default_rng(1).normal(size=(2, *TRUTH.shape))
    moved = lambda t: DIRECT[metric](TRUTH + t * dx, ESTIMATE + t * dy)
    found = np.sum(units * (np.asarray(gradients[0]) * dx + np.asarray(gradients[1]) * dy), (1, 2))
    assert found == pytest.approx((moved(1e-8) - moved(-1e-8)) / 2e-8, rel=1e-3)


def test_closed_forms():
    ones = np.ones_like(TRUTH)
    assert snr(TRUTH, 0.9 * TRUTH) == pytest.approx(20, rel=1e-5)
    assert snr(1j * TRUTH, (1j + 0.01) * TRUTH) == pytest.approx(40, rel=1e-5)
    assert log_snr(TRUTH, -TRUTH) == pytest.approx(0, abs=1e-5)
    assert log_snr(ones, ones / 11, dynamic_range=99) == pytest.approx(20 * np.log10(2), rel=1e-5)
    assert psnr(np.uint8(ones), np.uint8(3 * ones), peak=200) == pytest.approx(40, rel=1e-5)
    assert ssim(ones, 2 * ones, peak=100) == pytest.approx(5 / 6, rel=1e-5)
    assert [metric(TRUTH, TRUTH) for metric in DIRECT] == [np.inf, np.inf, np.inf, 1]


@pytest.mark.parametrize("metric", DIRECT)
def test_a_failed_estimate_scores_nan(metric):
    assert np.isnan(metric(TRUTH, np.where(TRUTH.max() == TRUTH, np.nan, ESTIMATE)))


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        *((lambda m=m: m(TRUTH, ESTIMATE[:1]), "the estimate has shape") for m in DIRECT),
        (lambda: snr(TRUTH[:0], TRUTH[:0]), "empty"),
        (lambda: ssim(TRUTH[:10], ESTIMATE[:10]), "at least 11 x 11"),
        (lambda: ssim(TRUTH[0], ESTIMATE[0]), "2-D"),
        (lambda: psnr(TRUTH, 1j * ESTIMATE), "real images"),
        (lambda: psnr(TRUTH, ESTIMATE, peak=0), "peak must be positive"),
        (lambda: psnr(0 * TRUTH, ESTIMATE), "give a peak"),
        (lambda: log_snr(-TRUTH, ESTIMATE), "truth's peak must be positive"),
        (lambda: log_snr(TRUTH, ESTIMATE, -1), "dynamic_range must be positive"),
    ],
)
def test_bad_input_is_refused(measure, message):
    with pytest.raises(ValueError, match=message):
        measure()
