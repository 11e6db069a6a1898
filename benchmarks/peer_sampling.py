"""The peers' half of sampling.py. It runs in their environment, and prints JSON."""

import json
import sys

import deepinv
import numpy as np
import torch
from peer_networks import Denoiser
from peers import DEVICE, median_time, radio_problem, step_size

DPS_STEPS = 6


@torch.no_grad()
def skrock_step(physics, data, truth, stages):
    """The time does not depend on the strengths, so these need only be stable."""
    settings = {"step_size": step_size(physics, truth), "alpha": 1e-6, "sigma": 0.01}
    iterator = deepinv.sampling.SKRockIterator(settings | {"inner_iter": stages, "eta": 0.05})
    wavelets = deepinv.models.WaveletDenoiser(level=4, wv="db8", device=DEVICE)
    given = data, physics, deepinv.optim.L2(), deepinv.optim.ScorePrior(wavelets), 0
    return median_time(lambda: iterator({"x": truth}, *given))


def main(path):
    problem = np.load(path)
    radio, data, truth, _ = radio_problem(problem)
    stages, mask = int(problem["stages"]), torch.tensor(problem["mask"], device=DEVICE)
    masked = deepinv.physics.LinearPhysics(
        A=lambda x: torch.fft.fft2(x, norm="ortho") * mask,
        A_adjoint=lambda y: torch.fft.ifft2(y * mask, norm="ortho").real,
    )
    network = Denoiser(problem).to(DEVICE, memory_format=torch.channels_last).requires_grad_(False)
    dps = deepinv.sampling.DPS(network, num_steps=DPS_STEPS, device=DEVICE, dtype=torch.float32)
    results = {
        "mask_step_s": skrock_step(masked, masked.A(truth), truth, stages),
        "meerkat_step_s": skrock_step(radio, data, truth, stages),
        "dps_step_s": median_time(lambda: dps(data, radio, x_init=truth.shape)) / DPS_STEPS,
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
