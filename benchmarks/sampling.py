"""SK-ROCK's effective samples a second, and DPS's time a step, beside deepinv's."""

import argparse
import dataclasses

import jax
import numpy as np
from common import data_file, denoiser_arrays, image, meerkat_problem, record, run_peer, timed

import jaxuq as uq
from jaxuq.samplers.langevin.kernels import stable_step

KEY, STAGES = jax.random.key(0), 10
PLAIN_STEPS = 100  # of each of four chains


def run(method, obs):
    """The result and its time, without compilation; and the time with it."""
    program, compiling = timed(jax.jit(lambda m, obs: m(KEY, obs)).lower(method, obs).compile)
    result, seconds = timed(lambda: program(method, obs))
    return result, seconds, compiling + seconds


def ess(chains):
    """Of the median pixel, for its mean or its spread, whichever is less."""
    whole = chains.moments
    spread = dataclasses.replace(whole, means=whole.means[:, 1:], squares=whole.squares[:, 1:])
    return float(min(np.median(whole.ess), np.median(spread.ess)))


def skrock(obs):
    prior = uq.WaveletPrior(float(uq.WaveletPrior().adapt(obs).strength[0]))
    chains, seconds, first = run(uq.SKROCK(prior, 64, stride=8), obs)
    ours = {"seconds": seconds, "first_s": first, "ess": ess(chains)}
    ours |= {"r_hat": float(np.median(chains.r_hat)), "ok": bool(chains.status.ok)}
    # deepinv's recursion, with its longest stable step. Its own would take hours to measure.
    settings = {"stages": STAGES, "step": 0.9 * stable_step(STAGES), "precondition": False}
    plain = uq.SKROCK(prior, 8, stride=PLAIN_STEPS // 2, thinning=1, max_thinning=64, **settings)
    plain = plain(KEY, obs)
    return ours | {
        "plain_ess_a_step": ess(plain) / (4 * PLAIN_STEPS),
        "plain_sd_over_ours": float(np.median(plain.sd / chains.sd)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has peers.txt installed")
    peers = parser.parse_args().peers
    truth, stored = image("M31"), np.load(data_file("benchmark/problems.npz"))
    points, data, weight = meerkat_problem(truth, 8)
    meerkat = uq.Measurements(uq.NUFFT(points, truth.shape), data, weight).compress()
    operator = uq.MaskedFourier(stored["M31_mask"])
    mask = uq.Measurements(operator, stored["M31_y"], 2 / stored["M31_sigma"] ** 2).compress()
    score = uq.pretrained("radio-score")
    _, seconds, first = run(uq.Diffusion(score, 1, uq.DPS()), meerkat)
    results = {"dps": {"step_s": seconds / uq.DPS.steps, "seconds": seconds, "first_s": first}}
    _, seconds, first = run(uq.Diffusion(score, 1), meerkat)
    results["diffusion"] = {"seconds": seconds, "first_s": first}
    for name, obs in {"mask": mask, "meerkat": meerkat}.items():
        results[name] = skrock(obs)
        print(results, flush=True)
    if peers:
        arrays = {"truth": truth, "points": points, "data": data, "weight": weight}
        arrays |= {"mask": stored["M31_mask"], "stages": STAGES} | denoiser_arrays(score.body)
        theirs = results["deepinv"] = run_peer(peers, "peer_sampling.py", arrays)
        results["ratios"] = {"dps": theirs["dps_step_s"] / results["dps"]["step_s"]}
        for name in ("mask", "meerkat"):
            their_rate = results[name]["plain_ess_a_step"] / theirs[f"{name}_step_s"]
            results["ratios"][name] = results[name]["ess"] / results[name]["seconds"] / their_rate
        print(theirs, results["ratios"])
    record("sampling", results)


if __name__ == "__main__":
    main()
