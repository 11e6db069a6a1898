"""`radio-score` on the MeerKAT problems, and each guidance on simulated skies."""

import argparse
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from common import IMAGES, image, record, snr, timed
from quality import through_meerkat

import jaxuq as uq

KEY, DRAWS = jax.random.key(0), 8


def measure(sampler, truth, hours):
    measured = through_meerkat(truth, hours)
    draws, seconds = timed(lambda: sampler(KEY, measured.compress()))
    count, variance = len(draws.images), float(draws.images.var(axis=0, ddof=1).sum())
    error = np.sum((draws.center - truth) ** 2)
    return {
        "snr_db": snr(truth, draws.center),
        "reduced_chi2": [float(measured.chi2(x) / measured.dof) for x in draws.images],
        # For true draws this is 1 on average.
        "spread_over_error": float(variance * (1 + 1 / count) / error) ** 0.5,
        "draw_s": seconds / count,
        "ok": bool(draws.status.ok),
    }


def real():
    score = uq.pretrained("radio-score")

    def case(job):
        row = measure(uq.Diffusion(score, DRAWS), image(job[0]), job[1])
        del row["draw_s"]  # two run at once
        print(job, row, flush=True)
        return {"image": job[0], "hours": job[1]} | row

    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(case, [(name, hours) for name in IMAGES for hours in (1, 8)]))
    mean = np.mean([row["snr_db"] for row in rows])
    return {"mean_snr_db": mean, "cases": rows}


def guidance():
    skies = map(jax.jit(uq.radio.Skies((64, 64))), jax.random.split(jax.random.key(2027), 8))
    skies, results = [*map(np.asarray, skies)], {}
    for kind in (uq.AnnealedLangevin, uq.SplitGibbs, uq.MomentMatching, uq.DPS):
        sampler = uq.Diffusion(uq.pretrained("radio-score"), 4, kind())
        rows = [measure(sampler, sky, 1) for sky in skies]
        results[kind.__name__] = {
            name: float(np.median(np.array([row[name] for row in rows], float))) for name in rows[0]
        }
        print(kind.__name__, results[kind.__name__], flush=True)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("real", "guidance"))
    part = parser.parse_args().part
    record(f"diffusion-{part}", real() if part == "real" else guidance())
