"""The shipped models, on skies, arrays and sizes that they never saw."""

import functools
from importlib import resources

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from problems import KEY, blobs, error, observe
from typer.testing import CliRunner

import jaxuq as uq
from jaxuq.cli import app
from jaxuq.shipped import MODELS

pytestmark = pytest.mark.xdist_group("shipped")

SHAPE = (45, 51)
# name: how to make it, and the least gain in dB over the best multiple of the dirty image
RECONSTRUCTORS = {
    "gunet": (lambda: uq.pretrained("radio-gunet"), 15),
    "unet": (lambda: uq.pretrained("radio-unet"), 5),
    "unrolled": (lambda: uq.pretrained("radio-unrolled"), 15),
    "pnp": (lambda: uq.PnP(uq.pretrained("radio-denoiser")), 15),
}


def array(hours, shape=SHAPE):
    uvw = uq.radio.tracks(uq.radio.vla_like(), frequency=1e9, declination=1, hours=hours, samples=3)
    return uq.NUFFT(2.5 * uvw[:, :2] / np.abs(uvw).max(), shape)


@pytest.fixture(scope="module")
def problem():
    truth = blobs(SHAPE)
    return observe(array(2), truth, 5.0).compress(KEY), truth


@pytest.mark.parametrize("name", MODELS)
def test_each_is_small_and_has_a_card(name):
    assert len((resources.files("jaxuq") / "weights" / f"{name}.jaxuq").read_bytes()) < 5e6
    card = str(uq.pretrained(name).trained)
    assert name in card and "Trained" in card and "minutes" in card and "peak over" in card


@pytest.mark.parametrize("name", RECONSTRUCTORS)
def test_each_beats_the_dirty_image_in_any_units(problem, name):
    (make, gain), (obs, truth) = RECONSTRUCTORS[name], problem
    estimate, dirty = make()(obs), np.asarray(obs.residual(0 * truth))
    dirty = dirty * np.vdot(dirty, truth) / np.vdot(dirty, dirty)
    assert estimate.status.ok
    assert uq.metrics.snr(truth, estimate.image) > uq.metrics.snr(truth, dirty) + gain
    for unit in (1e-6, 1e6):
        assert error(unit * make()(obs.rescale(unit)).image, estimate.image) < 1e-4


@pytest.mark.parametrize("name", RECONSTRUCTORS)
@pytest.mark.slow
def test_each_says_when_it_is_outside_its_range(problem, name):
    obs, truth = problem
    assert RECONSTRUCTORS[name][0]()(obs.simulate(KEY, 1e7 * truth)).status.outside_range


@pytest.mark.full
@pytest.mark.parametrize(("name", "kind"), [("gunet", "blur"), ("pnp", "blur"), ("pnp", "mask")])
def test_other_instruments(name, kind):
    truth, mask = blobs(SHAPE), np.random.default_rng(0).random(SHAPE) < 0.5
    operator = uq.Blur.gaussian(1.5, SHAPE, "zero") if kind == "blur" else uq.Inpainting(mask)
    obs = observe(operator, truth, 1e4)
    assert uq.metrics.snr(truth, RECONSTRUCTORS[name][0]()(obs).image) > 20


@pytest.mark.full
def test_the_gans_draws_gain_what_true_ones_do():
    gan, examples = (
        uq.pretrained("radio-gan").with_draws(8),
        uq.radio.Examples(uq.radio.Skies((96, 96))),
    )
    gains, fits, example = [], [], jax.jit(examples)
    for keys in jax.random.split(jax.random.key(99), (100, 2)):
        obs, truth = example(keys[0])
        draws, snr = gan(keys[1], obs), functools.partial(uq.metrics.snr, truth)
        gains.append(snr(draws.center) - np.mean([*map(snr, draws.images)]))
        fits.append(obs.chi2(draws.center) / obs.dof)
    assert np.mean(gains) == pytest.approx(2.5, abs=0.5) and np.median(fits) <= 1.5


def test_the_implicit_gradient_stores_no_iterates(problem):
    """No array in it is larger than the input's largest, although it may take 5,000 steps."""
    method = uq.PnP(lambda image, sigma: image * image**2 / (image**2 + sigma**2))
    gradient = jax.jit(jax.grad(lambda obs: method(obs).image.sum(), allow_int=True))
    shapes = [v.aval.shape for v in variables(jax.make_jaxpr(gradient)(problem[0]).jaxpr)]
    assert max(map(np.prod, shapes)) <= problem[0].bank.images.size


def variables(jaxpr):
    for equation in jaxpr.eqns:
        yield from equation.outvars
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from variables(inner)


@pytest.mark.parametrize("is_shipped", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.slow
def test_data_to_calibrated_interval_is_one_differentiable_function(is_shipped):
    small = uq.GAN(uq.UNetGenerator(KEY, uq.PostProcessing(KEY, (4,))))
    shape, gan = (16, 17), uq.pretrained("radio-gan") if is_shipped else small
    method = uq.Spread(gan.with_draws(2))
    truths = [blobs(shape, seed) for seed in range(12)]
    each = [observe(array(hours, shape), truths[0], w) for hours, w in ((1, 0.3), (6, 3.0))]
    calibrated = [uq.calibrate(KEY, method, obs.compress(KEY), truths) for obs in each]
    assert error(*(c.adjustment.scales for c in calibrated)) > 1e-3

    def upper(bars, operator, weight, data):
        return bars(KEY, uq.Measurements(operator, data, weight).compress()).upper

    def both(bars, operator, weight, data, chosen):
        image, back = jax.vjp(lambda data: upper(bars, operator, weight, data), data)
        return image, jnp.sum(back(chosen)[0] * data).real

    alone = [bars(KEY, obs.compress(KEY)) for bars, obs in zip(calibrated, each, strict=True)]
    levels = np.stack([abs(bars.center / obs.noise) for bars, obs in zip(alone, each, strict=True)])
    # Widths jump at the edges of bands, which a finite difference must not cross.
    chosen = np.float32((abs(levels[..., None] / [3, 10, 30, 100] - 1) > 0.05).all(axis=-1))
    stack = lambda trees: jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)
    obs, batched = stack(each), jax.jit(jax.vmap(both))
    run = lambda gain: batched(stack(calibrated), obs.operator, obs.weight, gain * obs.data, chosen)
    images, slopes = run(1)
    assert error(images, [bars.upper for bars in alone]) < 1e-3
    differences = np.sum(chosen * (run(1.002)[0] - run(0.998)[0]), axis=(1, 2)) / 0.004
    np.testing.assert_allclose(slopes, differences, rtol=0.03)


def test_a_new_network_is_a_template_for_a_trained_one():
    with resources.as_file(resources.files("jaxuq") / "weights" / "radio-unet.jaxuq") as path:
        assert uq.load(path, like=uq.PostProcessing(KEY, nonnegative=True)).trained.ranges
        with pytest.raises(ValueError, match="mismatched"):
            uq.load(path, like=uq.PostProcessing(KEY, (8, 8), nonnegative=True))


def test_unknown_names_and_existing_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="choose from radio-gunet"):
        uq.pretrained("gunet")
    (tmp_path / "radio-unet.jaxuq").write_text("mine")
    for name, cause in (("gunet", "choose from"), ("radio-unet", "exists")):
        result = CliRunner().invoke(app, ["train", name, "--out", str(tmp_path)])
        assert result.exit_code == 1 and cause in result.stderr


@pytest.mark.full
def test_the_training_command_makes_a_model(tmp_path):
    words = ["train", "radio-unet", "--out", str(tmp_path), "--length", "0.01", "--quiet"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert "40 steps" in uq.load(tmp_path / "radio-unet.jaxuq").trained.card


@pytest.mark.slow
def test_the_gunet_leads_on_the_meerkat_problems(data):
    images = np.load(data / "radio/benchmark/problems.npz")
    snrs = {"radio-gunet": [], "radio-unet": []}
    coverages = np.load(data / "radio/benchmark/meerkat_uv.npz")
    for points in (coverages["uv_1h"], coverages["uv_8h"]):
        for name in ("M31", "3c288", "CYN", "W28"):
            truth = images[f"{name}_image"].astype(np.float32)
            operator = uq.NUFFT(points, truth.shape)
            weight = 2e3 / np.mean(np.abs(operator.forward(truth)) ** 2)  # 30 dB
            obs = observe(operator, truth, weight).compress()
            for model, found in snrs.items():
                found.append(float(uq.metrics.snr(truth, uq.pretrained(model)(obs).image)))
    assert np.mean(snrs["radio-gunet"]) >= max(26, np.mean(snrs["radio-unet"]) + 2)


@pytest.mark.slow
def test_the_gunet_shows_the_jet_of_m87(data):
    obs = uq.radio.read(data / "radio/visibilities/mojave.uvfits").observe((256, 256), "0.3mas")
    estimate = uq.pretrained("radio-gunet")(obs.compress())
    assert estimate.status.ok and obs.chi2(estimate.image) / obs.dof <= 1.5
    angles, radii = np.radians(np.arange(-180, 180))[:, None], np.arange(5, 21) / 0.3
    rows, cols = np.rint([128 + radii * np.cos(angles), 128 - radii * np.sin(angles)]).astype(int)
    brightness = np.asarray(estimate.image)[rows, cols].sum(axis=1)
    assert brightness.argmax() - 180 == pytest.approx(-75, abs=10)
    assert brightness.max() > 10 * np.median(brightness)
