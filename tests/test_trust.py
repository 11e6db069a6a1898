"""Further rules, plain arrays, drift and derived quantities."""

import jax
import numpy as np
import pytest
from posteriors import toy
from problems import KEY, Dirty, blobs, direct
from scipy import ndimage, stats

import jaxuq as uq
from jaxuq.calibration.scores import thinned

SHARED = 0.8  # of the variance of an image's errors


def errors(rng, count, pixels=16):
    common, own = rng.normal(size=(count, 1)), rng.normal(size=(count, pixels))
    return SHARED**0.5 * common + (1 - SHARED) ** 0.5 * own


def risk(scale, worst=False):
    """The chance that a pixel's error, or an image's worst, is over `scale`."""
    common, weights = np.polynomial.hermite_e.hermegauss(80)
    inside = np.diff(stats.norm.cdf([-scale, scale], SHARED**0.5 * common[:, None], 0.2**0.5))
    return 1 - np.average(inside[:, 0] ** (16 if worst else 1), weights=weights)


RULES = {
    "crc": uq.CRC(),
    "split": uq.SplitConformal(),
    "wsr": uq.RCPS(),
    "bentkus": uq.RCPS(bound="hoeffding-bentkus"),
    "hoeffding": uq.RCPS(0.2, bound="hoeffding"),
    "simultaneous": uq.Simultaneous(uq.RCPS()),
}


def keeps_promise(rule, risks):
    rule = getattr(rule, "rule", rule)
    if isinstance(rule, uq.CRC):
        return np.mean(risks) <= rule.alpha + 3 * stats.sem(risks)
    return np.mean(np.array(risks) > rule.alpha) <= rule.delta + 3 * np.sqrt(0.09 / len(risks))


@pytest.mark.full
@pytest.mark.parametrize("name", RULES)
def test_each_rule_keeps_its_promise_over_1000_calibrations(name):
    rng, rule = np.random.default_rng(0), RULES[name]
    worst = isinstance(rule, uq.Simultaneous)
    risks = [risk(rule(np.abs(errors(rng, 60))), worst) for _ in range(1000)]
    assert keeps_promise(rule, risks) and np.mean(risks) > 0.01


@pytest.mark.full
def test_subjects_keep_the_promise_that_their_images_alone_would_break():
    rng, rule, subjects = np.random.default_rng(0), uq.RCPS(), np.tile(np.arange(40), 8)
    sets = [np.abs(np.tile(errors(rng, 40), (8, 1))) for _ in range(1000)]
    assert keeps_promise(rule, [risk(rule(scores, subjects=subjects)) for scores in sets])
    crc = uq.CRC()
    assert keeps_promise(crc, [risk(crc(scores, subjects=subjects)) for scores in sets])
    assert not keeps_promise(rule, [risk(rule(scores)) for scores in sets])


@pytest.mark.full
def test_weights_keep_the_promise_under_a_known_shift():
    rng, misses = np.random.default_rng(0), []
    for _ in range(1000):
        data = rng.normal(size=101) + np.eye(101)[-1]  # the new one is shifted by an SD
        scores = np.exp(data) * np.abs(rng.normal(size=101))
        scales = (uq.SplitConformal()(scores[:-1], weights=w) for w in (np.exp(data), None))
        misses.append([scores[-1] > scale for scale in scales])
    weighted, plain = np.mean(misses, axis=0)
    assert weighted <= 0.1 + 3 * np.sqrt(0.09 / 1000) < plain


@pytest.mark.full
def test_k_rcps_keeps_its_promise_over_1000_calibrations():
    rng, sd, risks = np.random.default_rng(0), np.repeat([0.3, 3.0], 8), []
    for _ in range(1000):
        cases = uq.Predictions(sd * errors(rng, 80), np.zeros((80, 16)), 0.4)
        offsets = np.asarray(uq.k_rcps(cases, classes=2).offsets)
        risks.append(np.mean(2 * stats.norm.sf((0.4 + offsets) / sd)))
    assert keeps_promise(uq.RCPS(), risks)


def test_split_conformal_and_its_weighted_form():
    assert uq.SplitConformal(0.1)(np.arange(1, 101)) == 91
    assert uq.SplitConformal(0.1)(np.arange(1, 101)[:, None] - [[0, 50]]) == 91
    assert uq.SplitConformal(0.1)(np.arange(1, 101)[:, None] - [[0, 50]], [False, True]) == 41
    rule, scores = uq.SplitConformal(0.25), np.arange(1, 5)
    assert rule(scores, weights=[1, 1, 1, 1, 1]) == 4
    assert rule(scores, weights=[1, 1, 1, 1, 2]) == np.inf
    assert rule(scores, weights=[9, 1, 1, 1, 1]) == 2  # 10 of 13 is just over three quarters
    assert uq.conformal_p_value(np.arange(1, 100), 95.5) == 0.05


def test_a_subjects_loss_is_the_mean_of_its_images():
    scores = np.random.default_rng(0).random((60, 2, 5))
    names = np.repeat([f"patient {n}" for n in range(60)], 2)
    for rule in (uq.CRC(), uq.RCPS()):
        assert rule(scores.reshape(120, 5), subjects=names) == rule(scores)


def test_thinned_scores_never_hide_a_miss():
    scores = np.random.default_rng(0).exponential(size=1003)
    rates = lambda values: np.mean(values > np.sort(scores)[:, None], axis=1)
    gap = rates(thinned(scores, 50)) - rates(scores)
    assert gap.min() >= 0 and gap.max() < 1 / 50


def test_plain_arrays_in_three_lines(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "truths", (100 + 10 * rng.normal(size=(300, 150, 150))).astype(np.uint8))
    truths = np.load(tmp_path / "truths.npy", mmap_mode="r")
    estimates = np.full(truths.shape, 100, np.uint8)
    correct = uq.Predictions(truths, estimates, width=5.0).calibrate()
    bars = correct(estimates[:2], 5.0)
    assert bars.upper.shape == (2, 150, 150) and np.all(bars.upper == 117)
    assert "300 were used" in str(correct.guarantee)
    uq.save(tmp_path / "saved", correct)
    assert uq.load(tmp_path / "saved")(estimates[0], 5.0).lower.max() == 83


@pytest.mark.parametrize(("unit", "pedestal"), [(1e-50, 0), (1e50, 0), (0.1, 1e7)])
def test_float64_keeps_its_range_and_digits(unit, pedestal):
    errors = np.random.default_rng(0).normal(size=(60, 50))
    estimates = np.full(errors.shape, float(pedestal))
    cases = uq.Predictions(estimates + unit * errors, estimates, np.full(60, unit))
    for adjustment in (uq.BandScales, uq.BandOffsets):
        bars = cases.calibrate(adjustment=adjustment)(estimates, np.full(60, unit))
        np.testing.assert_allclose(bars.above, unit * uq.CRC()(np.abs(errors)), rtol=1e-6)


def test_samples_and_bands_of_brightness():
    rng = np.random.default_rng(0)
    estimates = np.tile([0.0, 50], (200, 100))
    truths = estimates + np.where(estimates, 4, 1) * rng.normal(size=estimates.shape)
    samples = estimates[:, None] + [[-1], [1]]
    bars = uq.Predictions(truths, samples=samples, noise=1.0).calibrate()(samples=samples[0])
    assert bars.above[1] == pytest.approx(4 * 1.67, rel=0.03)


def test_k_rcps_shortens_the_pixels_that_need_less():
    sd = np.repeat([0.1, 3.0], 50)
    truths = sd * np.random.default_rng(0).normal(size=(400, 100))
    cases = uq.Predictions(truths, 0 * truths, 0.2)
    one, two = (uq.k_rcps(cases, classes=k).offsets for k in (1, 2))
    np.testing.assert_allclose(one, uq.RCPS()(np.abs(truths[200:]) - 0.2), rtol=1e-5)
    assert two.mean() < 0.6 * one.mean()


def test_a_calibrated_ball_has_the_radius_of_chi_squared():
    truths = np.random.default_rng(0).normal(size=(999, 10))
    ball = uq.calibrate_ball(uq.Predictions(truths, 0 * truths, 0.3))
    ball = ball(uq.Interval(np.zeros(10), np.full(10, 0.3), np.full(10, 0.3)))
    assert ball.radius == pytest.approx(stats.chi.ppf(0.9, 10), rel=0.03)
    assert sum(map(ball.contains, truths)) in (899, 900)


@pytest.mark.full
def test_fluxes_singly_and_all_at_once():
    shape, rng = (6, 6), np.random.default_rng(0)
    target = uq.targets.Fluxes(np.arange(36).reshape(shape) // 12 == np.arange(3)[:, None, None])
    method = uq.Spread(uq.GaussianPosterior(uq.GaussianPrior(1.0), 100), target=target)
    for rule, tail in ((uq.CRC(), 0.1), (uq.SplitConformal(), 1 - 0.9 ** (1 / 3))):
        bars = uq.calibrate(KEY, method, toy(shape), rng.normal(size=(400, *shape)), rule)
        expected = stats.norm.isf(tail / 2) * np.sqrt(12 * 0.2)
        assert bars(KEY, toy(shape)).above.mean() == pytest.approx(expected, rel=0.15)


def test_the_other_targets():
    rows, columns = np.indices((40, 41))
    image = 1e-9 * np.exp(-((rows - 20.3) ** 2 + (columns - 18.6) ** 2) / 18)
    np.testing.assert_allclose(uq.targets.peak_position(image), [20.3, 18.6], atol=0.01)
    assert uq.targets.size(image) == pytest.approx(3 * np.sqrt(2), rel=1e-3)
    wave = np.cos(2 * np.pi * 6 * np.indices((40, 40))[0] / 40)
    ring = np.hypot(*np.meshgrid(*[np.fft.fftfreq(40)] * 2))
    expected = [0, 800 / np.sum((ring > 1 / 8) & (ring <= 2 / 8)), 0, 0]
    np.testing.assert_allclose(uq.targets.power_spectrum(wave, 4), expected, atol=1e-4)


@pytest.mark.full
def test_drift_alarms_at_its_nominal_rate_and_catches_shifts():
    shape, rng = (16, 16), np.random.default_rng(0)
    obs, p_values = direct(np.zeros(shape), 0.05), []
    see = jax.jit(obs.simulate)
    for seed in range(100):
        skies = [blobs(shape, 20 * seed + n) for n in range(20)]
        test = uq.drift_test(jax.random.key(seed), obs, skies[1:], Dirty())
        p_values.append(test(see(jax.random.key(1000 + seed), skies[0])))
    assert (
        abs(np.mean(p_values) - 0.525) < 3 * 0.29 / 10
        and np.mean(np.less_equal(p_values, 0.05)) < 0.12
    )
    cloud = 1 + ndimage.gaussian_filter(rng.normal(size=shape), 1).astype(np.float32)
    assert test(see(KEY, cloud)) == 0.05


IMAGES = np.zeros((30, 4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: uq.Predictions(IMAGES, IMAGES), "a width, or samples"),
        (lambda: uq.Predictions(IMAGES, IMAGES[1:], 1.0), "29 of estimates"),
        (lambda: uq.Predictions(IMAGES, IMAGES[:, None], 1.0).calibrate(), "image 0: estimates"),
        (lambda: uq.Predictions(IMAGES + np.nan, IMAGES, 1.0).calibrate(), "NaN"),
        (lambda: uq.Predictions(IMAGES, IMAGES, 1.0).calibrate(subjects=[1] * 30), "9 subjects"),
        (lambda: uq.Predictions(IMAGES, IMAGES, 1.0).calibrate(weights=[1] * 30), "31 weights"),
        (
            lambda: uq.Predictions(IMAGES, IMAGES, 1.0).calibrate()(np.ones(5), 1.0),
            "calibrated for",
        ),
        (lambda: uq.Predictions(IMAGES, IMAGES, 1.0).calibrate()(IMAGES, -1.0), "negative"),
        (lambda: uq.Predictions(IMAGES, IMAGES, 1.0).calibrate(bands=[3]), "a noise"),
        (lambda: uq.RCPS()(IMAGES, weights=[1] * 31), "no weighted form"),
        (lambda: uq.k_rcps(uq.Predictions(IMAGES, IMAGES, 1.0)), "at least 25"),
        (lambda: uq.check_coverage(IMAGES), "Predictions"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
