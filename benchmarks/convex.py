"""QuantifAI's results with its own ridge prior and settings, and `radio-ridge` with none."""

import functools

import numpy as np
from common import IMAGES, data_file, first_and_later, image, meerkat_problem, record, snr, timed

import jaxuq as uq

# Liaudat et al. (2024): the strength for each coverage, and the SNRs in the order of IMAGES.
PAPER = {
    "mask": (5e4, (27.48, 24.10, 30.25, 27.54)),
    "meerkat_1h": (1e4, (25.29, 25.01, 25.72, 24.37)),
    "meerkat_8h": (2.25e4, (34.42, 33.02, 28.74, 29.16)),
}
LENGTHS = {16: 0.20454, 8: 0.42596, 1: None}  # on M31, by block
STRUCTURES = [
    ("M31", np.s_[143:225, 29:200], "supported"),
    ("W28", np.s_[87:119, 9:39], "supported"),
    ("3c288", np.s_[118:140, 87:119], "supported"),
    ("CYN", np.s_[124:157, 219:256], "inconclusive"),
    ("3c288", np.s_[14:34, 156:180], "inconclusive"),
]


def yardstick(coverage):
    stored = np.load(data_file("benchmark/ridge_yardstick.npz"))
    return uq.RidgePrior(
        stored["filters"], stored["knots"], stored["spline"], PAPER[coverage][0], 20
    )


@functools.cache
def observe(coverage, name, share=0.5):
    """The paper gives the data half of their true weight."""
    if coverage == "mask":
        stored = np.load(data_file("benchmark/problems.npz"))
        operator = uq.MaskedFourier(stored[f"{name}_mask"])
        data, weight = stored[f"{name}_y"], 2 / stored[f"{name}_sigma"] ** 2
    else:
        points, data, weight = meerkat_problem(image(name), int(coverage[-2]))
        operator = uq.NUFFT(points, image(name).shape)
    return uq.Measurements(operator, data, share * weight).compress()


def solve(prior, obs, name):
    estimate, seconds = timed(lambda: uq.MAP(prior)(obs))
    estimate.status.check()
    calls = uq.testing.operator_calls(uq.MAP(prior), obs)
    return {"snr_db": snr(image(name), estimate.image), "gradients": calls - 1, "seconds": seconds}


def images():
    for coverage, (_, published) in PAPER.items():
        for name, paper in zip(IMAGES, published, strict=True):
            yield {
                "coverage": coverage,
                "image": name,
                "paper_db": paper,
                "yardstick": solve(yardstick(coverage), observe(coverage, name), name),
                "radio-ridge": solve(
                    uq.pretrained("radio-ridge"), observe(coverage, name, 1), name
                ),
            }


def intervals(region):
    for block, paper in LENGTHS.items():
        run = functools.partial(uq.local_intervals, region, block)
        bars, first = timed(run)
        length = float(np.mean(np.clip(bars.upper, 0, 1) - np.clip(bars.lower, 0, 1)))
        times = {"first_s": first, "later_s": timed(run)[1]}
        yield {"block": block, "length": length, "paper": paper} | times


def verdicts():
    for name, where, paper in STRUCTURES:
        region = uq.credible_region(yardstick("mask"), observe("mask", name))
        mask = np.zeros(region.image.shape, bool)
        mask[where] = True
        verdict, seconds = timed(functools.partial(uq.structure_test, region, mask))
        found = {"verdict": str(verdict), "excess": float(verdict.excess), "seconds": seconds}
        yield {"image": name, "paper": paper, "allowance": region.allowance} | found


def shown(rows):
    return [print(row, flush=True) or row for row in rows]


def main():
    prior, obs = yardstick("mask"), observe("mask", "M31")
    results = {"m31_map": first_and_later(lambda: uq.MAP(prior)(obs))}
    region = uq.credible_region(prior, obs)
    results["m31_terms"] = [float(obs.chi2(region.image) / 2), float(prior.potential(region.image))]
    results["pixel_errors"] = first_and_later(lambda: uq.pixel_errors(region))
    wavelets = uq.credible_region(uq.WaveletPrior(), obs)
    results["wavelet_8"] = first_and_later(lambda: uq.local_intervals(wavelets, 8))
    print(results, flush=True)
    results |= {"intervals": shown(intervals(region)), "verdicts": shown(verdicts())}
    results["images"] = shown(images())
    record("convex", results)
    assert all(abs(r["yardstick"]["snr_db"] - r["paper_db"]) < 0.15 for r in results["images"])
    assert all(abs(r["length"] / r["paper"] - 1) < 0.01 for r in results["intervals"] if r["paper"])
    assert all(r["verdict"] == r["paper"] for r in results["verdicts"])


if __name__ == "__main__":
    main()
