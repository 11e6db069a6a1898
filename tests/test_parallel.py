"""Each kind of sharding beside one device. Those that need more run in processes of their own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from problems import KEY, Dirty, blobs, direct, error

import jaxuq as uq
from jaxuq.networks.tiles import in_parts

SCRIPT = str(Path(__file__).with_name("on_many_devices.py"))


def start(*words):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [sys.executable, "-X", "faulthandler", SCRIPT, *map(str, words)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    try:
        return process.communicate(timeout=600)[0][-3000:], process.returncode
    finally:
        process.kill()


@pytest.mark.full
@pytest.mark.parametrize("kind", ["examples", "samples", "wide", "image", "network"])
def test_four_devices_match_one_and_gather_nothing(kind):
    output, code = finish(start(kind))
    assert code == 0, output


@pytest.mark.full
def test_two_processes_match_one_and_survive_a_death(tmp_path):
    def pair(folder, *words):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        return [*map(finish, [start("host", folder, port, rank, *words) for rank in (0, 1)])]

    assert finish(start("host", tmp_path / "one"))[1] == 0
    (survivor, code), _ = pair(tmp_path / "two", "die")
    assert code != 0 and "rror" in survivor and not (tmp_path / "two" / "0.npz").exists()
    for output, code in pair(tmp_path / "two"):
        assert code == 0 and "resumed" in output, output
    expected = np.load(tmp_path / "one" / "0.npz")
    for rank in (0, 1):
        found = np.load(tmp_path / "two" / f"{rank}.npz")
        assert all(error(found[name], expected[name]) < 1e-3 for name in expected)


@pytest.mark.parametrize("shape", [(275, 330), pytest.param((100, 400), marks=pytest.mark.full)])
def test_tiles_leave_no_seams(shape):
    denoiser, x = (
        uq.pretrained("generic-denoiser"),
        jax.random.normal(KEY, shape) + 9 * blobs(shape),
    )
    tiled = jax.jit(lambda network, x: in_parts(network, x, 64))(denoiser, x)
    assert np.abs(tiled - denoiser(x, 1.0)).max() < 1e-4


def test_calibration_takes_the_devices_in_turn():
    truths, method, used = (
        [blobs((6, 6), n) for n in range(12)],
        uq.Spread(uq.Bootstrap(Dirty(), 2)),
        set(),
    )
    watch = lambda case: used.update(case.result.center.devices())
    one, two = (
        uq.calibrate(KEY, method, direct(truths[0]), truths, devices=devices, watch=watch)
        for devices in (None, jax.devices())
    )
    assert len(used) == 2 and np.array_equal(one.adjustment.scales, two.adjustment.scales)
