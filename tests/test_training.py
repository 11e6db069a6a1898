"""The training loop, on a regression whose answer is known, and on small networks."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from astropy.io import fits
from problems import KEY, blobs, direct

import jaxuq as uq
from jaxuq.training import Crops, DenoisingLoss, Noisy, Through, train

SLOPES = np.array([2.0, -1.0, 0.5], np.float32)


def line(key):
    x = jax.random.normal(key, (4,))
    return x[:3], x[:3] @ SLOPES + 0.1 * x[3]


def squared_error(model, key, example):
    return (example[0] @ model["slopes"] - example[1]) ** 2


def fit(folder=None, key=KEY, examples=line, steps=400, rate=0.05, **options):
    model = {"slopes": jnp.zeros(3), "label": jnp.int32(7)}
    options = {"loss": squared_error, "progress": False} | options
    return train(key, model, examples, steps, optimizer=optax.adam(rate), folder=folder, **options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    for name in ("20", "notes"):  # the first looks like a step
        (folder / name).mkdir()
        (folder / name / "mine.txt").write_text("mine")
    return fit(folder), folder


pytestmark = pytest.mark.xdist_group("training")


def test_it_finds_the_regression_and_averages_the_noise_away(finished):
    run, _ = finished
    assert np.abs(run.model["slopes"] - SLOPES).max() < 0.02 and run.model["label"] == 7
    assert run.loss.shape == (400,) and run.validation_steps[[0, -1]].tolist() == [0, 400]
    assert run.validation_loss[0] > 3 and run.validation_loss[-1] < 0.02
    assert len(run.figure().axes[0].lines) == 2


def test_checkpoints_delete_nothing_else(finished):
    assert [path.read_text() for path in finished[1].glob("*/mine.txt")] == ["mine", "mine"]


KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys
import test_training

rename = os.rename
def die_at_the_third(source, destination, **options):
    if pathlib.Path(destination).name == "jaxuq-checkpoint_60":
        os.kill(os.getpid(), signal.SIGKILL)
    rename(source, destination, **options)
os.rename = die_at_the_third
test_training.fit(sys.argv[1])
"""


def test_a_run_killed_while_saving_resumes_to_the_same_end(finished, tmp_path):
    """The killed half runs on one device and the rest on two, so sharing changes nothing either."""
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, str(tmp_path)]
    assert subprocess.run(command, cwd=Path(__file__).parent).returncode == -signal.SIGKILL
    assert (tmp_path / "jaxuq-checkpoint_40").is_dir() and jax.local_device_count() > 1
    resumed, unbroken = fit(tmp_path), finished[0]
    np.testing.assert_allclose(resumed.model["slopes"], unbroken.model["slopes"], rtol=1e-5)
    np.testing.assert_allclose(resumed.loss, unbroken.loss, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(resumed.validation_loss, unbroken.validation_loss, rtol=1e-3)


def test_resuming_on_the_same_devices_is_exact(finished, tmp_path):
    shutil.copytree(finished[1] / "jaxuq-checkpoint_380", tmp_path / "jaxuq-checkpoint_380")
    resumed = fit(tmp_path)
    assert np.array_equal(resumed.model["slopes"], finished[0].model["slopes"])
    assert np.array_equal(resumed.loss, finished[0].loss)


def test_another_runs_checkpoint_is_refused(finished):
    other = lambda *arguments: 2 * squared_error(*arguments)
    with pytest.raises(ValueError, match=r"another run.*key.*loss.*optimizer.*steps.*batch"):
        fit(finished[1], key=jax.random.key(1), loss=other, rate=0.1, steps=401, batch=2)


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_a_bad_checkpoint_is_refused(finished, tmp_path, fault):
    last = shutil.copytree(finished[1] / "jaxuq-checkpoint_400", tmp_path / "jaxuq-checkpoint_400")
    if fault == "newer":
        about = last / "about" / "metadata"
        about.write_text(json.dumps(json.loads(about.read_text()) | {"version": 2}))
    else:
        files = [path for path in (last / "state").rglob("*") if path.is_file()]
        largest = max(files, key=lambda path: path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[::-1])
    with pytest.raises(ValueError, match=fault):
        fit(tmp_path)


def test_nan_in_the_data_is_named():
    rare = lambda key: (line(key)[0], jnp.where(line(key)[1] > 6, jnp.nan, line(key)[1]))
    with pytest.raises(ValueError, match=r"step [1-9].*NaN"):
        fit(examples=rare)
    with pytest.raises(ValueError, match=r"image 1 .*NaN"):
        Crops([np.ones((4, 4)), np.full((4, 4), np.nan)])


@pytest.mark.parametrize(("rate", "cause"), [(1e3, "rose"), (1e30, "not finite")])
def test_a_diverging_run_is_stopped(rate, cause):
    with pytest.raises(uq.MethodFailed, match=f"diverged.*{cause}"):
        fit(rate=rate)


def test_examples_batched_as_on_an_accelerator_give_the_same_run(finished, monkeypatch):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "examples")
    monkeypatch.setattr("jaxuq.training.loop._share", lambda batch: (mesh, (1, batch)))
    np.testing.assert_allclose(fit().loss, finished[0].loss, rtol=1e-3, atol=1e-6)


def test_a_late_change_of_rate_or_other_examples_make_another_run(tmp_path):
    options = {"folder": tmp_path, "steps": 8, "validation": line}
    fit(rate=optax.linear_schedule(0.1, 0, 8), **options)
    negated = lambda key: (line(key)[0], 3 - line(key)[1])
    with pytest.raises(ValueError, match=r"differs in: loss or examples, optimizer\)"):
        fit(rate=optax.linear_schedule(0.1, 0.1, 8), examples=negated, **options)


def test_plain_floats_and_frozen_parts_stay_as_they_are():
    model = {"gain": 2.0, "offset": uq.Frozen(jnp.ones(3)), "slopes": jnp.zeros(3)}
    slopes = lambda model: {"slopes": model["gain"] * model["slopes"] + model["offset"].value}
    loss = lambda model, *rest: squared_error(slopes(model), *rest)
    found = train(
        KEY, model, line, 400, loss=loss, optimizer=optax.adam(0.03), progress=False
    ).model
    np.testing.assert_allclose(found["slopes"], (SLOPES - 1) / 2, atol=0.02)
    assert found["gain"] == 2 and (found["offset"].value == 1).all()


def test_an_empty_image_of_your_own_is_a_finite_example():
    example = jax.jit(lambda source: source(KEY))(uq.radio.Examples(lambda key: jnp.zeros((8, 8))))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(example))


def test_bad_settings_are_named():
    for setting in ({"steps": 0}, {"batch": 1.5}, {"averaging": 1}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            fit(**setting)
    with pytest.raises(ValueError, match="no floating-point"):
        train(KEY, lambda image, sigma: image, line, 10)
    with pytest.raises(TypeError, match="give a loss"):
        train(KEY, jnp.ones(3), lambda key: jnp.ones((4, 4)), 10)
    with pytest.raises(ValueError, match="do not fit"):
        Crops(np.ones((2, 4, 4)), (5, 5))


def test_examples_come_from_fits_files(tmp_path):
    image = np.arange(1, 36, dtype=np.float32).reshape(5, 7)
    fits.writeto(tmp_path / "sky.fits", image)
    crops = Crops(uq.radio.read_skies(tmp_path, image.shape), (3, 3))
    examples = Through(crops, direct(np.zeros((3, 3)), 0.5), gains=(2, 2))
    obs, truths = jax.jit(jax.vmap(examples))(jax.random.split(KEY, 300))
    windows = np.lib.stride_tricks.sliding_window_view(2 * image, (3, 3)).reshape(-1, 9)
    assert {*map(frozenset, truths.reshape(-1, 9).tolist())} == {*map(frozenset, windows.tolist())}
    assert np.std(obs.data - truths) == pytest.approx(0.5, rel=0.05)


def test_crops_of_unequal_images_reach_every_place_and_no_padding():
    images = [1 + np.arange(15.0).reshape(3, 5) / 100, 2 + np.arange(12.0).reshape(6, 2) / 100]
    images = [image.astype(np.float32) for image in images]
    crops = jax.jit(jax.vmap(Crops(images, (2, 2))))(jax.random.split(KEY, 400))
    windows = (np.lib.stride_tricks.sliding_window_view(image, (2, 2)) for image in images)
    as_sets = lambda stack: {*map(frozenset, stack.reshape(-1, 4).tolist())}
    assert as_sets(crops) == set().union(*map(as_sets, windows))
    assert np.mean(crops > 1.5) == pytest.approx(0.5, abs=4 * 0.5 / 400**0.5)
    with pytest.raises(ValueError, match="need a shape"):
        Crops(images)
    with pytest.raises(ValueError, match=r"do not fit in images of \(6, 2\)"):
        Crops(images, (3, 3))
    # Checkpoints know their examples by these leaves.
    assert len(jax.tree.leaves(Crops([images[0]] * 2))) == 1


def test_the_jacobian_penalty_keeps_a_denoiser_firmly_non_expansive():
    """For y = x / 2 + a little noise, the best gain is 2, but the penalty allows under 1."""

    def halved(key):
        truth = jax.random.normal(key, (4, 4))
        return truth / 2, jnp.ones(()), truth

    scale = lambda gain, image, sigma: gain * image
    start = jax.tree_util.Partial(scale, jnp.float32(0.3))
    gains = [
        train(KEY, start, halved, 200, loss=loss, optimizer=optax.adam(0.02), progress=False)
        for loss in (None, DenoisingLoss(penalty=10.0))
    ]
    assert gains[0].model.args[0] == pytest.approx(2, abs=0.05)
    assert 0.85 < gains[1].model.args[0] <= 1


def test_a_network_learns_and_records_its_range():
    images = Crops([blobs((12, 12), seed) for seed in range(20)])
    start = uq.networks.LipschitzDenoiser(KEY, width=8, depth=2)
    options = {"optimizer": uq.training.muon(150, 0.03), "batch": 2, "progress": False}
    run = train(KEY, start, Noisy(images, (5, 20)), 150, **options)
    assert run.validation_loss[-1] < -3 < run.validation_loss[0]  # dB, against the noise
    [(_, low, high)] = run.model.trained.ranges
    assert 4 <= low < 8 and 18 < high < 24 and "150 steps" in run.model.trained.card
