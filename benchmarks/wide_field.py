"""Simulated wide-field Measurement Sets, beside WSClean and ducc0."""

import argparse
import dataclasses
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from astropy.io import fits
from common import first_and_later, record, run_peer, snr, timed
from coverage import tabulate
from scipy import ndimage, optimize

import jaxuq as uq

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from ms_writer import LIGHT, write_ms


def coverage_of(layout, frequency, times, channels=1):
    """uvw in metres, each channel's frequency, and a cell of a third of the finest fringe."""
    metres = uq.radio.tracks(
        layout, frequency=LIGHT, declination=layout.latitude - 0.5, hours=4, samples=times
    )
    frequencies = frequency * (1 + 0.002 * np.arange(channels))
    return (
        np.asarray(metres),
        frequencies,
        LIGHT / frequencies[-1] / np.abs(metres[:, :2]).max() / 3,
    )


def in_wavelengths(metres, frequencies):
    return (metres[:, None] * frequencies[:, None] / LIGHT).reshape(-1, 3)


def measurement_set(folder, metres, frequencies, clean, noise, antennas):
    """With `noise` in Jy/beam."""
    random = np.random.default_rng(0).standard_normal((len(clean), 2), np.float32)
    data = clean + noise * len(clean) ** 0.5 * random.view(np.complex64)[:, 0]
    hands = np.repeat(data.astype(np.complex64).reshape(len(metres), -1, 1), 2, axis=2)
    return write_ms(folder / "a.ms", metres, [(frequencies, {"DATA": hands})], antennas=antennas)


def wsclean(path, size, cell, *options):
    words = f"-size {size} {size} -scale {np.degrees(cell)}deg -weight natural -niter 1000000"
    words += " -mgain 0.8 -auto-mask 4 -auto-threshold 0.5 -use-wgridder -no-update-model-required"
    name = path.with_name("wsclean")
    command = ["wsclean", *words.split(), *options, "-name", name, path]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # it refuses to run with more
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return [fits.getdata(f"{name}-{kind}.fits", header=True) for kind in ("image", "model")]


def w_phase(vis, size, cell):
    return 2 * np.pi * vis.reach[2] * (1 - np.sqrt(1 - (size * cell) ** 2 / 2))


def fitted(image, near, beam, cell):
    """The peak, row and column of the beam that fits a source."""
    rows, columns = np.mgrid[-4:5, -4:5] + np.rint(near).astype(int)[:, None, None]
    cos, sin = np.cos(beam.angle), np.sin(beam.angle)

    def misfit(p):
        north, west = cell * (rows - p[1]), cell * (columns - p[2])
        along, across = north * cos - west * sin, north * sin + west * cos
        return np.ravel(
            p[0] * 0.5 ** (4 * (along / beam.major) ** 2 + 4 * (across / beam.minor) ** 2)
            - image[rows, columns]
        )

    return optimize.least_squares(misfit, [1, *near]).x


def sources(folder, _):
    """Points between pixels, by a direct sum, through both command lines."""
    size, rng = 256, np.random.default_rng(0)
    metres, frequencies, cell = coverage_of(uq.radio.vla_like(), 3e7, 40)
    places, fluxes = rng.uniform(20, size - 20, (12, 2)), 10 ** rng.uniform(-0.7, 0, 12)
    m, l = (places - size // 2).T * cell
    phases = in_wavelengths(metres, frequencies) @ [-l, m, np.sqrt(1 - l**2 - m**2) - 1]
    path = measurement_set(
        folder, metres, frequencies, np.exp(2j * np.pi * phases) @ fluxes, 5e-4, 27
    )
    (theirs, header), _ = wsclean(path, size, cell)
    beam = uq.radio.Beam(*np.radians([header[card] for card in ("BMAJ", "BMIN", "BPA")]))
    options = (
        f"--size {size} --cell {cell}rad --beam {beam.major}rad,{beam.minor}rad,{beam.angle}rad"
    )
    command = [Path(sys.executable).with_name("jaxuq"), "image", path, *options.split()]
    seconds = timed(lambda: subprocess.run([*command, "--out", folder, "--quiet"], check=True))[1]
    ours, our_header = fits.getdata(folder / "image.fits", header=True)
    assert all(
        np.isclose(header[c + n], our_header[c + n])
        for c in ("CRVAL", "CRPIX", "CDELT")
        for n in "12"
    )
    a, b = (
        np.array([fitted(x[0, 0], place, beam, cell) for place in places]) for x in (ours, theirs)
    )
    results = {
        "w phase": w_phase(uq.radio.read(path), size, cell),
        "worst offset in beams": np.hypot(*(a - b)[:, 1:].T).max() * cell / beam.minor,
        "worst flux difference": np.abs(a[:, 0] / b[:, 0] - 1).max(),
        "worst flux error": {
            "jaxuq": np.abs(a[:, 0] / fluxes - 1).max(),
            "wsclean": np.abs(b[:, 0] / fluxes - 1).max(),
        },
        "job_s": seconds,
    }
    assert results["worst offset in beams"] < 0.1 and results["worst flux difference"] < 0.02, (
        results
    )
    return results


def coverage(folder, _):
    """One calibration of the job on a Measurement Set, tried on 50 new skies of its population."""
    shape = 128, 128
    metres, frequencies, cell = coverage_of(uq.radio.vla_like(), 7e6, 16)
    blank = uq.radio.Visibilities(
        in_wavelengths(metres, frequencies), np.ones(len(metres)), 1
    ).observe(shape, cell)
    sky = uq.radio.simulate_sky(jax.random.key(7), shape)
    clean = np.asarray(blank.operator.forward(sky / blank.normal(sky).max()))
    result = uq.radio.image(
        measurement_set(folder, metres, frequencies, clean, 2e-3, 27), size=128, cell=cell
    )
    obs, rows = result.observation, []
    compressed = obs.compress(jax.random.key(1), draws=32)
    skies = uq.radio.matching_skies(jax.random.key(2), compressed.approximate, result.model, 50)
    for sky, keys in zip(skies, jax.random.split(jax.random.key(3), (50, 2)), strict=True):
        bars = result.calibrated(keys[0], obs.simulate(keys[1], sky).anchor(compressed, None))
        bounds = {"image": bars.center, "lower": bars.lower, "upper": bars.upper}
        rows.append(dataclasses.replace(result, **bounds).coverage(sky))
    return tabulate(rows) | {"w phase": w_phase(result.visibilities, 128, cell)}


def speed(folder, peers):
    """An extended source at 1024 x 1024, from 1e7 visibilities."""
    size = 1024
    metres, frequencies, cell = coverage_of(uq.radio.meerkat_like(0), 9e8, 310, 16)
    vis = uq.radio.Visibilities(in_wavelengths(metres, frequencies), np.ones(16 * len(metres)), 1)
    operator = vis.observe((size, size), cell).operator
    sky = ndimage.zoom(
        np.asarray(uq.radio.simulate_sky(jax.random.key(11), (256, 256), extent=0.8)), 4, order=1
    )
    sky /= operator.adjoint(operator.forward(sky)).max() / vis.count
    clean = np.asarray(operator.forward(sky))
    results = {"samples": vis.count, "w phase": w_phase(vis, size, cell)}
    results["pass"] = first_and_later(lambda op=operator: op.adjoint(op.forward(sky)), 0)
    given = {"metres": metres, "frequencies": frequencies, "cell": cell, "sky": sky, "clean": clean}
    results["ducc0"] = run_peer(peers, "peer_gridder.py", given)
    assert results["ducc0"]["error"] < 1e-4
    path = measurement_set(folder, metres, frequencies, clean, noise := 2e-5, 64)
    del vis, operator, given
    jax.clear_caches()

    def ours():
        seen = uq.radio.read(path)
        obs = seen.scaled(1, 1 / noise**2 / seen.total_weight).observe((size, size), cell)
        return uq.reconstruct(obs).image

    passes, about = [], uq.Compressed.about
    uq.Compressed.about = lambda obs, x: passes.append(1) or about(obs, x)
    model, seconds = timed(ours)
    ((_, header), (theirs, _)), their_seconds = timed(
        lambda: wsclean(path, size, cell, "-multiscale")
    )
    beam = uq.radio.Beam(*np.radians([header[card] for card in ("BMAJ", "BMIN", "BPA")]))
    restore = beam.convolution(sky.shape, cell)
    quality = lambda x: {"snr": snr(sky, x), "restored snr": snr(restore(sky), restore(x))}
    results["jaxuq"] = quality(np.asarray(model)) | {"seconds": seconds, "passes": len(passes)}
    results["wsclean"] = quality(theirs[0, 0].astype(np.float32)) | {"seconds": their_seconds}
    return results


def main():
    tests = {test.__name__: test for test in (sources, coverage, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=tests)
    parser.add_argument("--peers", help="the Python that has benchmarks/peers.txt")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(results := tests[options.test](Path(folder), options.peers))
    record(f"wide-field-{options.test}", results)


if __name__ == "__main__":
    main()
