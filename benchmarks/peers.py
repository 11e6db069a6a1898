"""The peers' half of speed.py. It runs in their environment, and prints JSON."""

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


def fista_to(snr, physics, data, truth, strength, max_steps):
    """Time and steps for deepinv's FISTA to reach `snr`. Finding its step size is not timed."""
    vector = torch.randn_like(truth)
    for _ in range(20):
        vector = physics.A_adjoint_A(vector / vector.norm())
    step = 1 / (1.02 * float(vector.norm()))
    reached = []

    def watch(_history, _previous, x):
        reached.append(float(20 * torch.log10(truth.norm() / (truth - x).norm())))
        if reached[-1] >= snr:
            raise Reached
        return reached[-1]

    solver = deepinv.optim.FISTA(
        data_fidelity=deepinv.optim.L2(),
        prior=deepinv.optim.WaveletPrior(level=4, wv="db8", device=DEVICE),
        lambda_reg=10 * strength,  # its prox applies a tenth of the weight
        stepsize=step,
        max_iter=max_steps,
        custom_metrics={"snr": watch},
        custom_init=lambda y, physics: {"est": (torch.zeros_like(truth),) * 2},
    )
    start = time.perf_counter()
    try:
        solver(data, physics, compute_metrics=True)
    except Reached:
        return {
            "seconds": time.perf_counter() - start,
            "steps": len(reached),
            "snr_db": reached[-1],
        }
    raise SystemExit(f"deepinv reached only {max(reached):.2f} dB in {max_steps} steps")


@torch.no_grad()
def main(path):
    problem = np.load(path)
    truth = torch.tensor(problem["truth"], device=DEVICE)[None, None]
    points = torch.tensor(problem["points"].T.copy(), device=DEVICE)
    shape = tuple(truth.shape[2:])
    physics = deepinv.physics.RadioInterferometry(shape, points, device=DEVICE)
    kernel = torchkbnufft.calc_toeplitz_kernel(points, shape)
    toeplitz, image = torchkbnufft.ToepNufft().to(DEVICE), truth.to(torch.complex64)

    # deepinv's operator is ours divided by the root of its oversampled grid's size.
    scale = 1 / np.sqrt(4 * truth.numel())
    data = torch.tensor(problem["data"] * scale, dtype=torch.complex64, device=DEVICE)[None, None]
    misfit = float((physics.A(truth) - data).norm() / data.norm())
    if misfit > 0.04:
        raise SystemExit(f"deepinv's operator does not match the data: {misfit}")
    strength = float(problem["strength"] / problem["weight"] * scale**2)
    results = {
        "versions": {m.__name__: m.__version__ for m in (deepinv, torch, torchkbnufft)},
        "device": DEVICE,
        "deepinv_normal_s": median_time(lambda: physics.A_adjoint_A(truth)),
        "torchkbnufft_toeplitz_s": median_time(lambda: toeplitz(image, kernel)),
        "deepinv_fista": fista_to(float(problem["snr"]), physics, data, truth, strength, 5000),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
