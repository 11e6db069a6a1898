"""Image quality, operator calls and time of each reconstructor, with no tuning."""

import jax
import numpy as np
from common import IMAGES, data_file, image, meerkat_problem, record, timed

import jaxuq as uq

COUNT, SIZE = 16, 128  # of the simulated skies, and of the FIRST galaxies


def methods():
    return {
        "wavelet": uq.MAP(uq.WaveletPrior()),
        "default": uq.reconstruct,
        "unet": uq.pretrained("radio-unet"),
        "pnp": uq.PnP(uq.pretrained("radio-denoiser")),
        "unrolled": uq.pretrained("radio-unrolled"),
        "gunet": uq.pretrained("radio-gunet"),
    }


def through_meerkat(truth, hours):
    points, data, weight = meerkat_problem(truth, hours)
    return uq.Measurements(uq.NUFFT(points, truth.shape), data, weight, nonnegative=True)


def problems():
    """The set, the image's name, the image and its observation."""
    stored = np.load(data_file("benchmark/problems.npz"))
    for name in IMAGES:
        operator = uq.MaskedFourier(stored[f"{name}_mask"])
        data, weight = stored[f"{name}_y"], 2 / stored[f"{name}_sigma"] ** 2
        yield "mask", name, image(name), uq.Measurements(operator, data, weight, nonnegative=True)
    for hours in (1, 8):
        for name in IMAGES:
            yield f"meerkat_{hours}h", name, image(name), through_meerkat(image(name), hours)
    for index, key in enumerate(jax.random.split(jax.random.key(2027), COUNT)):
        sky = np.asarray(uq.radio.simulate_sky(key, (SIZE, SIZE)))
        yield "simulated", str(index), sky, through_meerkat(sky, 1)
    first = np.load(data_file("first_galaxies.npz"))
    held_out = np.flatnonzero(first["split"] == "test")
    chosen = held_out[np.linspace(0, len(held_out) - 1, COUNT).astype(int)]
    middle = slice(150 - SIZE // 2, 150 + SIZE // 2)
    for index, pixels in zip(chosen, first["images"][chosen, middle, middle], strict=True):
        galaxy = pixels.astype(np.float32) / 255
        yield "first", str(index), galaxy, through_meerkat(galaxy, 1)


def measure(method, truth, measurements, is_new):
    obs = measurements.compress()
    first = {"first_s": timed(lambda: method(obs))[1]} if is_new else {}
    estimate, seconds = timed(lambda: method(obs))
    return first | {
        "snr_db": float(uq.metrics.snr(truth, estimate.image)),
        "log_snr_db": float(uq.metrics.log_snr(truth, estimate.image)),
        "reduced_chi2": float(measurements.chi2(estimate.image) / measurements.dof),
        "calls": uq.testing.operator_calls(method, obs),
        "seconds": seconds,
        "ok": bool(estimate.status.ok),
    }


def summarise(rows):
    column = lambda name: [row[name] for row in rows]
    means = {name: np.mean(column(name)) for name in ("snr_db", "log_snr_db", "ok")}
    return means | {name: np.median(column(name)) for name in ("reduced_chi2", "calls", "seconds")}


def main():
    rows, compiled, all_methods = [], set(), methods()
    for group, name, truth, measurements in problems():
        program = truth.shape, type(measurements.operator)
        for label, method in all_methods.items():
            row = measure(method, truth, measurements, program not in compiled)
            rows.append({"method": label, "set": group, "image": name} | row)
            print(rows[-1], flush=True)
        compiled.add(program)
    select = lambda group, label: [
        row for row in rows if row["set"].startswith(group) and row["method"] == label
    ]
    table = {
        group: {label: summarise(select(group, label)) for label in all_methods}
        for group in ("meerkat", "mask", "simulated", "first")
    }
    print(table)
    record("quality", {"table": table, "cases": [row for row in rows if row["image"] in IMAGES]})


if __name__ == "__main__":
    main()
