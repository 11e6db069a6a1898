"""The calibrated job for any instrument, and its figures."""

import jax
import numpy as np
import pytest
from problems import KEY, blobs

import jaxuq as uq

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
    with pytest.raises(ValueError, match="2-D"):
        uq.plot.images({"cube": np.ones((2, 2, 2))})


def test_large_arrays_are_named_and_not_printed():
    assert "image=float32[20, 24]" in repr(uq.Estimate(np.zeros(SHAPE, np.float32)))
