"""The calibrated job for any instrument, and its figures."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.colors import LogNorm
from problems import KEY, blobs

import jaxuq as uq
from jaxuq.misfit import fitting_like

pytestmark = pytest.mark.xdist_group("image")
SHAPE = (20, 24)
TRUTHS = [blobs(SHAPE, seed) for seed in range(70)]


@pytest.fixture(scope="module")
def result():
    instrument = uq.Measurements(uq.Blur.gaussian(1.0, SHAPE), weight=1e3)
    return uq.image(instrument.simulate(KEY, TRUTHS[0]), TRUTHS[1:31])


def test_new_images_are_covered_inside_the_object_and_not_by_much_more(result):
    shares = []
    for key, truth in zip(jax.random.split(KEY, 39), TRUTHS[31:], strict=True):
        bars = result.calibrated(
            key, result.observation.simulate(jax.random.fold_in(key, 1), truth)
        )
        shares.append(np.mean(bars.covers(truth), where=truth > 0.1 * np.percentile(truth, 99)))
    assert 0.9 - 3 * np.std(shares) / len(shares) ** 0.5 < np.mean(shares) < 0.995


def test_its_files_hold_the_bounds(result, tmp_path):
    result.write(tmp_path)
    assert np.array_equal(np.load(tmp_path / "lower.npy"), result.lower)
    with pytest.raises(FileExistsError):
        result.write(tmp_path)


@pytest.mark.parametrize(
    ("truths", "cause"),
    [([], "no truths"), ([1e3 * x for x in TRUTHS], "times as bright"), (TRUTHS[:5], "at least 9")],
)
def test_unusable_truths_are_refused(result, truths, cause):
    with pytest.raises(ValueError, match=cause):
        uq.image(result.observation, truths)


@pytest.mark.parametrize("understated", [1, 5])
def test_weights_that_are_too_large_are_mended(understated):
    twice = uq.Linear(lambda x: jnp.stack([x, x]), SHAPE)
    data = twice.forward(TRUTHS[0]) + 0.05 * jax.random.normal(KEY, (2, *SHAPE))
    obs = uq.Measurements(twice, data, (understated / 0.05) ** 2)
    mended, factor = fitting_like(obs, TRUTHS[1:10])
    assert mended.noise == pytest.approx(0.05 / 2**0.5, rel=0.15)
    assert (factor == 1) == (understated == 1)


def test_the_job_says_that_it_raised_the_noise(result):
    assert not result.notes
    overconfident = uq.image(result.observation.noisier(0.2), TRUTHS[1:31])
    assert "raised to match" in str(overconfident)
    assert overconfident.covers(TRUTHS[0]).mean() > 0.85


def test_a_method_may_be_annotated_with_names_that_are_not_imported(result):
    def method(key, obs: Unimported):  # noqa: F821
        return result.calibrated.method(key, obs)

    assert np.array_equal(
        uq.image(result.observation, TRUTHS[1:31], method=method).upper, result.upper
    )


def test_mistakes_are_named(result):
    obs, truths = result.observation, TRUTHS[1:31]
    with pytest.raises(TypeError, match=r"Spread\(Bootstrap"):
        uq.image(obs, truths, method=uq.MAP(uq.EdgePrior()))
    with pytest.raises(TypeError, match="wrap a sampler"):
        uq.image(obs, truths, method=lambda key, obs: uq.Draws(truths[0], truths))
    with pytest.raises(TypeError, match="a list or an array"):
        uq.image(obs, iter(truths))
    with pytest.raises(ValueError, match="no data"):
        uq.image(uq.Measurements(obs.operator, weight=1.0), truths)
    for rule in (0.1, uq.RCPS):
        with pytest.raises(TypeError, match=r"such as CRC\(0.1\)"):
            uq.Predictions(truths, truths, 1.0).calibrate(rule)


@pytest.mark.parametrize("unit", [1e-50, 1, 1e40])
def test_coverage_is_of_magnitudes_in_any_unit_and_does_not_broadcast(unit):
    ones = np.full((3, 1, 4), unit)
    bars = uq.Interval(2 * ones, ones, ones)
    assert bars.covers(unit * np.array([[0.5, -2j, 2.5, 4]])).tolist() == [[[0, 1, 1, 0]]] * 3
    with pytest.raises(ValueError, match="shape"):
        bars.covers(ones[:, 0])


def test_an_instrument_needs_a_weight_and_no_data():
    with pytest.raises(TypeError, match="weight"):
        uq.Measurements(uq.Blur.gaussian(1.0, SHAPE), TRUTHS[0])
    assert uq.radio.Visibilities(np.ones((5, 3))).observe(SHAPE, 1e-3).noise == pytest.approx(
        5**-0.5
    )


def test_a_scan_and_a_survey_need_no_data():
    maps, mask = uq.mri.simulate_maps(KEY, SHAPE, 2), uq.mri.equispaced_mask(SHAPE, 2, 0.2)
    sigma = np.where(TRUTHS[0] > 0.5, 0, 0.1)
    for blank, given in [
        (uq.mri.observe(None, mask, maps, 0.1), uq.mri.observe(maps, mask, maps, 0.1)),
        (uq.lensing.observe(None, sigma), uq.lensing.observe(sigma + 1j, sigma)),
    ]:
        assert not blank.data.any()
        assert np.array_equal(*(obs.simulate(KEY, TRUTHS[1]).data for obs in (blank, given)))
    with pytest.raises(ValueError, match="give maps and sigma"):
        uq.mri.observe(None, mask, maps)
    with pytest.raises(ValueError, match="sigma"):
        uq.lensing.observe(None, 0.1)


def test_a_result_says_where_it_covers_and_takes_a_style(result):
    truth = np.where(np.eye(*SHAPE), result.upper + 1, result.image)
    assert np.array_equal(result.covers(truth), 1 - np.eye(*SHAPE))
    assert result.figure(cmap="bone").axes[0].images[0].get_cmap().name == "bone"


def test_a_point_keeps_its_height_in_the_dirty_image():
    blur, point = uq.Blur.gaussian(1.0, SHAPE), np.zeros(SHAPE)
    point[5, 7] = 3
    dirty = uq.dirty_image(uq.Measurements(blur, blur.forward(point), 7.0))
    assert dirty[5, 7] == pytest.approx(3, rel=1e-4)


def test_an_interval_is_drawn_on_one_scale_with_its_coverage():
    center, truth = np.zeros((2, 2)), np.array([[0, 0.5], [-0.9, 3]])
    figure = uq.plot.interval(uq.Interval(center, center + 1, center + 2), truth, knee=0.1)
    shown = {axes.get_title(): axes.images[0] for axes in figure.axes if axes.images}
    assert shown["Truth, 75% covered"].get_clim() == shown["Lower bound"].get_clim() == (-1, 3)
    assert np.all(shown["Half-width"].get_array() == 1.5)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_images_may_have_their_own_scales_and_any_title():
    figure = uq.plot.images({"$\\a$": 3j * np.eye(2), "b": np.eye(3)}, shared=False)
    assert [axes.images[0].get_clim() for axes in figure.axes[:2]] == [(0, 3), (0, 1)]
    assert figure._repr_png_()
    assert isinstance(uq.plot.images({"a": TRUTHS[0]}, norm="log").axes[0].images[0].norm, LogNorm)
    with pytest.raises(ValueError, match="2-D"):
        uq.plot.images({"cube": np.ones((2, 2, 2))})


def test_large_arrays_are_named_and_not_printed():
    assert "image=float32[20, 24]" in repr(uq.Estimate(np.zeros(SHAPE, np.float32)))
