"""SNR and time of the untuned reconstructors on the QuantifAI problems."""

import numpy as np
from common import IMAGES, data_file, image, meerkat_problem, record, snr, timed

import jaxuq as uq


def observations():
    problems = np.load(data_file("benchmark/problems.npz"))
    for name in IMAGES:
        operator = uq.MaskedFourier(problems[f"{name}_mask"])
        data, weight = problems[f"{name}_y"], 2 / problems[f"{name}_sigma"] ** 2
        yield "mask", name, uq.Measurements(operator, data, weight, nonnegative=True)
    for hours in (1, 8):
        for name in IMAGES:
            points, data, weight = meerkat_problem(name, hours)
            operator = uq.NUFFT(points, image(name).shape)
            yield (
                f"meerkat_{hours}h",
                name,
                uq.Measurements(operator, data, weight, nonnegative=True),
            )


METHODS = {
    "default": uq.reconstruct,
    "wavelet": lambda obs: uq.MAP(uq.WaveletPrior())(obs.compress()),
}


def main():
    rows = []
    for coverage, name, obs in observations():
        for method, reconstruct in METHODS.items():
            estimate, seconds = timed(lambda: reconstruct(obs))  # noqa: B023
            row = {"method": method, "coverage": coverage, "image": name, "seconds": seconds}
            row["snr_db"] = snr(image(name), estimate.image)
            row["reduced_chi2"] = float(obs.chi2(estimate.image) / obs.dof)
            rows.append(row | {"converged": bool(estimate.status.ok)})
            print(rows[-1], flush=True)
    meerkat = [row for row in rows if row["coverage"] != "mask"]
    means = {m: np.mean([row["snr_db"] for row in meerkat if row["method"] == m]) for m in METHODS}
    print(means)
    record("quality", {"meerkat_mean_db": means, "cases": rows})


if __name__ == "__main__":
    main()
