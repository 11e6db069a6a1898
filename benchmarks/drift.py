"""The whole job's drift alarm and aperture fluxes, on fresh skies and under real shifts."""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
from common import data_file, record

import jaxuq as uq

SIZE, RADIUS = 48, 6
UVW = uq.radio.tracks(uq.radio.vla_like(), frequency=5e9, declination=0.7, hours=2, samples=6)
CELL = 1 / (3 * np.hypot(UVW[:, 0], UVW[:, 1]).max())
OBS = uq.radio.Visibilities(UVW, np.zeros(len(UVW)), 1 / len(UVW)).observe((SIZE, SIZE), CELL)


def binned(pixels):
    factor = len(pixels) // SIZE
    return pixels.reshape(SIZE, factor, SIZE, factor).mean(axis=(1, 3), dtype=np.float32)


def sky_for(shift, seed):
    if shift == "galaxies":
        first = np.load(data_file("first_galaxies.npz"))
        index = np.random.default_rng(seed).choice(np.flatnonzero(first["split"] == "test"))
        return binned(first["images"][index, 102:198, 102:198])
    if shift == "natural":
        images = np.load(data_file("../natural/gb82.npz"))["images"]
        return binned(images[seed % len(images)])
    return np.asarray(uq.radio.simulate_sky(jax.random.key(10**6 + seed), (SIZE, SIZE)))


def observe(shift, seed):
    """A sky whose dirty peak is 100 to 3,000 times the noise, and its visibilities."""
    rng, sky = np.random.default_rng(seed), sky_for(shift, seed)
    sky = sky * 10 ** rng.uniform(2, 3.5) / float(OBS.normal(sky).max())
    clean = np.asarray(OBS.operator.forward(sky))
    if shift == "gains":
        gains = 1 + 0.05 * rng.normal(size=(27, 2)) @ [1, 1j] / np.sqrt(2)
        first, second = np.triu_indices(27, 1)
        clean = clean * np.resize(gains[first] * gains[second].conj(), len(clean))
    data = clean + rng.normal(size=(len(UVW), 2)) @ [1, 1j] * np.sqrt(len(UVW))
    return sky, uq.radio.Visibilities(UVW, data, (4 if shift == "noise" else 1) / len(UVW))


def apertures(vis):
    """About the dirty peak, and in a fixed place."""
    dirty = np.asarray(vis.observe((SIZE, SIZE), CELL).residual(np.zeros((SIZE, SIZE))))
    peak = np.clip(np.unravel_index(dirty.argmax(), dirty.shape), RADIUS, SIZE - 1 - RADIUS)
    return [tuple(peak), (14, 30)]


def job(shift, seed, folder):
    sky, vis = observe(shift, seed)
    centers, file = apertures(vis), Path(folder) / "apertures.reg"
    file.write_text(
        "image\n" + "".join(f"circle({x + 1},{y + 1},{RADIUS - 0.1})\n" for y, x in centers)
    )
    options = {"size": SIZE, "cell": CELL, "seed": seed, "trust_weights": shift == "noise"}
    result = first = uq.radio.image(vis, regions=file, **options)
    if shift != "none" and len(result.drift) > 1:
        with mock.patch("jaxuq.radio.job_calibration.ALARM", 0):  # as if it had not noticed
            first = uq.radio.image(vis, **options)
    rows, columns = np.indices(sky.shape)
    masks = [np.hypot(rows - y, columns - x) < RADIUS - 0.1 for y, x in centers]
    flux = lambda image: np.array([image[mask].sum() for mask in masks]) / result.beam.pixels(CELL)
    true, table = flux(np.asarray(result.beam.convolution(sky.shape, CELL)(sky))), result.fluxes
    holds = lambda kind: (table[f"lower{kind}"] <= true) & (true <= table[f"upper{kind}"])
    row = {
        "p": result.drift[0],
        "alarm": len(result.drift) > 1,
        "voided": not result.is_guaranteed,
        "on_source": result.coverage(sky)["on source"],
        "unnoticed": first.coverage(sky)["on source"],
        "flux_at_peak": bool(holds("")[0]),
        "flux_in_field": bool(holds("")[1]),
        "flux_joint": bool(holds("_joint").all()),
        "flux_width_over_summed": (table["upper"] - table["lower"])[0]
        / flux(result.upper - result.lower)[0],
    }
    print(shift, seed, {name: round(float(value), 3) for name, value in row.items()}, flush=True)
    return row


def summarise(rows):
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    median = float(np.median([row["flux_width_over_summed"] for row in rows]))
    return means | {"flux_width_over_summed": median, "jobs": len(rows)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("fresh", "shifted"))
    part = parser.parse_args().part
    counts = (
        {"none": 100}
        if part == "fresh"
        else dict.fromkeys(("galaxies", "natural", "noise", "gains"), 10)
    )
    with tempfile.TemporaryDirectory() as folder:
        rows = {
            shift: [job(shift, seed, folder) for seed in range(n)] for shift, n in counts.items()
        }
    results = {shift: summarise(found) for shift, found in rows.items()}
    if part == "fresh":
        del results["none"]["unnoticed"]
    else:
        harmful = [row for found in rows.values() for row in found if row["unnoticed"] < 0.8]
        results["harmful"] = summarise(harmful)
    print(results)
    record(f"drift-{part}", results)


if __name__ == "__main__":
    main()
