"""The peers' half of speed.py. It runs in their environment, and prints JSON."""

import contextlib
import json
import sys
import time

import deepinv
import numpy as np
import torch
import torchkbnufft

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def median_time(function, seconds=3.0):
    times = []
    while sum(times) < seconds or len(times) < 4:
        start = time.perf_counter()
        function()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


class Reached(Exception):
    pass


def radio_problem(problem):
    """deepinv's operator, the data and truth for it, and the variance of each real datum."""
    truth = torch.tensor(problem["truth"], device=DEVICE)[None, None]
    points = torch.tensor(problem["points"].T.copy(), device=DEVICE)
    physics = deepinv.physics.RadioInterferometry(tuple(truth.shape[2:]), points, device=DEVICE)
    # deepinv's operator is ours divided by the root of its oversampled grid's size.
    scale = 1 / np.sqrt(4 * truth.numel())
    data = torch.tensor(problem["data"] * scale, dtype=torch.complex64, device=DEVICE)[None, None]
    misfit = float((physics.A(truth) - data).norm() / data.norm())
    if misfit > 0.04:
        raise SystemExit(f"deepinv's operator does not match the data: {misfit}")
    return physics, data, truth, float(scale**2 / problem["weight"])


def step_size(physics, truth):
    vector = torch.randn_like(truth)
    for _ in range(20):
        vector = physics.A_adjoint_A(vector / vector.norm())
    return 1 / (1.02 * float(vector.norm()))


def run_to(snr, seconds, solver, physics, data, truth, **settings):
    """Run one of deepinv's solvers until it reaches `snr` or has taken `seconds`."""
    found = []

    def watch(_history, _previous, x):
        found.append(float(20 * torch.log10(truth.norm() / (truth - x).norm())))
        if found[-1] >= snr or time.perf_counter() - start > seconds:
            raise Reached
        return found[-1]

    solve = solver(
        data_fidelity=deepinv.optim.L2(),
        max_iter=10**6,
        custom_metrics={"snr": watch},
        custom_init=lambda y, physics: {"est": (torch.zeros_like(truth),) * 2},
        **settings,
    )
    start = time.perf_counter()
    with contextlib.suppress(Reached):
        solve(data, physics, compute_metrics=True)
    return {"seconds": time.perf_counter() - start, "steps": len(found), "snr_db": max(found)}


@torch.no_grad()
def main(path):
    problem = np.load(path)
    physics, data, truth, variance = radio_problem(problem)
    kernel = torchkbnufft.calc_toeplitz_kernel(physics.samples_loc, tuple(truth.shape[2:]))
    toeplitz, image = torchkbnufft.ToepNufft().to(DEVICE), truth.to(torch.complex64)
    settings = {
        "prior": deepinv.optim.WaveletPrior(level=4, wv="db8", device=DEVICE),
        # Its prox applies a tenth of the weight.
        "lambda_reg": 10 * float(problem["strength"]) * variance,
        "stepsize": step_size(physics, truth),
    }
    goal = float(problem["snr"]), 3600
    results = {
        "versions": {m.__name__: m.__version__ for m in (deepinv, torch, torchkbnufft)},
        "device": DEVICE,
        "deepinv_normal_s": median_time(lambda: physics.A_adjoint_A(truth)),
        "torchkbnufft_toeplitz_s": median_time(lambda: toeplitz(image, kernel)),
        "deepinv_fista": run_to(*goal, deepinv.optim.FISTA, physics, data, truth, **settings),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
