import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from problems import KEY, error

import jaxuq as uq
from jaxuq import ct

# Value, centre x and y, half axes, and angle, in a field about 30 wide.
ELLIPSES = [(1.0, 1, -0.5, 11, 8, 0.3), (-0.5, 4, 2, 3, 2, 1.0), (0.8, -5, -2, 1.5, 3, 0.0)]
FAN = {"source": 50.0, "detector": 80.0}


def drawn(shape, pixel, ellipses=ELLIPSES, fine=6):
    y, x = ((np.arange(n * fine) - (n * fine - 1) / 2) * pixel / fine for n in shape)
    image = 0
    for value, cx, cy, a, b, angle in ellipses:
        z = (x - cx + 1j * (-y[:, None] - cy)) * np.exp(-1j * angle)
        image = image + value * ((z.real / a) ** 2 + (z.imag / b) ** 2 < 1)
    return image.reshape(shape[0], fine, shape[1], fine).mean(axis=(1, 3))


def projected(angles, count, spacing, axis=None, source=None, detector=None, ellipses=ELLIPSES):
    """Exact line integrals, averaged over each detector."""
    axis = (count - 1) / 2 if axis is None else axis
    place, angles = spacing * ((np.arange(4 * count) - 1.5) / 4 - axis), angles[:, None]
    if source:
        fan = np.arctan(place / detector)
        place, angles = source * np.sin(fan), angles - fan
    total = 0
    for value, cx, cy, a, b, angle in ellipses:
        width2 = (a * np.cos(angles - angle)) ** 2 + (b * np.sin(angles - angle)) ** 2
        offset = place - cx * np.cos(angles) - cy * np.sin(angles)
        total = total + 2 * value * a * b / width2 * np.sqrt(np.maximum(width2 - offset**2, 0))
    return total.reshape(len(angles), count, 4).mean(axis=2)


def turn(views, degrees=360):
    return np.radians(np.arange(views) * degrees / views)


@pytest.mark.parametrize("fan", [{}, FAN])
@pytest.mark.parametrize(
    ("shape", "count", "spacing", "axis"), [((90, 110), 70, 0.8, 31.3), ((101, 97), 50, 0.25, None)]
)
def test_projections_match_analytic_ellipses(fan, shape, count, spacing, axis):
    beam = (ct.FanBeam if fan else ct.ParallelBeam)(
        turn(24), shape, count, pixel=0.3, spacing=spacing, axis=axis, **fan
    )
    assert (
        error(beam.forward(drawn(shape, 0.3)), projected(turn(24), count, spacing, axis, **fan))
        < 6e-3
    )
    uq.testing.check_adjoint(beam, rtol=1e-5)


@pytest.mark.parametrize(
    ("fan", "angles"),
    [
        ({}, turn(120, 180)),
        ({}, np.arange(121) * 2.39996 % (2 * np.pi)),
        (FAN, turn(200)),
        (FAN, 1 + turn(200, 235)),
    ],
)
def test_filtered_back_projection_gives_true_values(fan, angles):
    sinogram = projected(angles, 130, 0.4, 62.0, **fan)
    obs = ct.observe(sinogram, angles, (50, 55), 0.01, axis=62.0, pixel=0.5, spacing=0.4, **fan)
    found, truth = np.asarray(ct.fbp(obs)), drawn((50, 55), 0.5)
    assert np.median(found[truth == 1]) == pytest.approx(1, abs=0.01) and error(found, truth) < 0.07
    assert 0.5 < obs.spectrum().mean() < 2


@pytest.mark.parametrize("fan", [{}, FAN])
def test_back_projection_with_an_offset_detector_and_dead_views(fan):
    angles, sigma = turn(400), np.where(np.arange(400) % 2, np.inf, 0.01)[:, None]
    sinogram = projected(angles, 80, 0.4, 14.3, **fan)
    obs = ct.observe(sinogram, angles, (50, 55), sigma, pixel=0.5, spacing=0.4, **fan)
    assert obs.operator.axis == pytest.approx(14.3, abs=0.25)
    assert error(ct.fbp(obs), drawn((50, 55), 0.5)) < 0.08


@given(st.floats(40, 60), st.sampled_from(["whole", "overhanging", "fan", "sparse"]))
def test_the_axis_is_found(axis, kind):
    angles = {"whole": turn(90, 180), "sparse": turn(12, 150)}.get(kind, turn(180))
    fan, spacing = FAN if kind == "fan" else {}, {"overhanging": 0.15, "fan": 0.55}.get(kind, 0.4)
    sinogram = projected(angles, 100, spacing, axis, **fan)
    sinogram += np.random.default_rng(0).normal(0.05, 0.05, sinogram.shape)
    found = ct.find_axis(sinogram, angles, fan_step=spacing / fan.get("detector", np.inf))
    assert found == pytest.approx(axis, abs=0.25)


def test_counts_give_the_right_weights_whatever_the_gain():
    rng, clean = np.random.default_rng(0), 0.1 * projected(turn(60, 180), 200, 0.15)
    counts = 7 * rng.poisson(2000 * np.exp(-clean)) + 100.0
    counts[3, 50] = 100
    sinogram, photons = ct.attenuation(counts, np.full((2, 200), 14100), 100)
    obs = ct.observe(sinogram, turn(60, 180), (32, 32), photons=photons, pixel=1.0, spacing=0.15)
    assert obs.weight[3, 50] == 0
    assert np.mean(obs.weight * (sinogram - clean) ** 2) == pytest.approx(1, rel=0.15)


def test_the_default_beats_back_projection_in_any_units():
    angles, truth, images = turn(15, 180), drawn((48, 48), 0.6), []
    sinogram = projected(angles, 60, 0.6, 28.0) + np.random.default_rng(0).normal(0, 0.1, (15, 60))
    for unit in (1, 1e-5):
        obs = ct.observe(unit * sinogram, angles, truth.shape, spacing=0.6)
        images.append(uq.reconstruct(obs).image / unit)
    assert error(images[0], truth) < error(ct.fbp(obs) / unit, truth) / 3
    assert error(*images) < 3e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"angles": np.arange(12) * 15.0}, "look like degrees"),
        ({"angles": turn(12)[:-1]}, "a row for each"),
        ({"angles": np.full(12, np.nan)}, "NaN"),
        ({"sinogram": np.full((12, 20), np.nan)}, "NaN"),
        ({"sinogram": np.zeros((12, 20))}, "empty"),
        ({"sinogram": -np.ones((12, 20))}, "mostly negative"),
        ({"sinogram": np.ma.masked_equal(np.eye(12, 20), 1)}, "masked array"),
        ({"sigma": 0}, "mask is empty"),
        ({"axis": 300}, "column of the detector"),
        ({"source": 50}, "both distances"),
        ({"source": 50, "detector": 30}, "from the source to the detector"),
        ({"source": 5, "detector": 30, "pixel": 1}, "beyond the image"),
        ({"shape": (4, 4, 4)}, "2-D"),
    ],
)
def test_bad_input_names_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        ct.observe(
            **{"sinogram": np.ones((12, 20)), "angles": turn(12), "shape": (16, 16)} | change
        )


def test_rotation_is_undone_exactly_and_turns_by_its_angle():
    rotate, rough = uq.Rotate(30.0), np.random.default_rng(0).random((64, 61), np.float32)
    assert error(rotate(KEY, rotate(KEY, rough), inverse=True), rough) < 1e-5
    z = np.arange(61) - 30 + 1j * (np.arange(64)[:, None] - 31.5)
    blob = lambda z: np.exp(-((z.real / 8) ** 2) - (z.imag / 3) ** 2)
    angle = np.radians(30) * float(jax.random.uniform(KEY, minval=-1))
    assert error(rotate(KEY, blob(z)), blob(z * np.exp(-1j * angle))) < 1e-4


@pytest.mark.full
def test_the_job_covers_new_subjects_inside_the_object(tmp_path):
    slices = np.array([ct.phantom(key, (40, 40)) for key in jax.random.split(KEY, 70)])
    obs = ct.observe(np.ones((14, 48)), turn(14, 180), (40, 40), 0.3).simulate(KEY, slices[0])
    result = ct.image(obs, truths=slices[1:41], subjects=np.arange(40) // 2)
    assert "20 subjects" in result.guarantee and "not for diagnosis" in str(result)
    covered = []
    for key, truth in zip(jax.random.split(KEY, 29), slices[41:], strict=True):
        bars = result.calibrated(key, obs.simulate(jax.random.fold_in(key, 1), truth))
        covered.append(np.mean((bars.score(truth) <= 1)[ct.inside(truth)]))
    assert 0.9 - 2 * np.std(covered) / np.sqrt(29) < np.mean(covered) < 0.98
    with pytest.raises(ValueError, match="times as bright"):
        ct.image(obs, truths=1000 * slices)
    result.write(tmp_path)
    assert (tmp_path / "summary.png").stat().st_size > 10000


@pytest.mark.parametrize("fan", [{}, FAN])
def test_a_coarser_problem_sees_the_same_object(fan):
    sinogram = projected(turn(9, 60), 141, 0.35, 66.3, **fan)
    obs = ct.observe(
        sinogram, turn(9, 60), (130, 128), 1, axis=66.3, pixel=0.25, spacing=0.35, **fan
    )
    coarse = obs.coarsen()
    assert error(coarse.operator.forward(drawn((65, 64), 0.5)), coarse.data) < 0.01


def test_the_tooth_has_its_axis(data):
    scan = np.load(data / "ct" / "tooth_parallel.npz")
    for row in (0, 1):
        sinogram, _ = ct.attenuation(*(scan[name][:, row] for name in ("counts", "flat", "dark")))
        assert ct.find_axis(sinogram, np.radians(scan["theta_deg"])) == pytest.approx(296, abs=1)
