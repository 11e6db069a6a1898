"""deepinv's half of the survey. It runs in the peers' environment, and prints JSON."""

import json
import sys
from functools import partial

import deepinv
import numpy as np
import torch
from deepinv import optim, physics, sampling
from peer_networks import Denoiser
from peers import DEVICE, median_time

STEPS = 10


def counterparts(p):
    """For each name, what makes the function to time; then those of `STEPS` operator calls."""
    tensor = lambda name, kind=torch.float32: torch.tensor(p[name], device=DEVICE).to(kind)
    x, mask, on = tensor("sky")[None, None], tensor("mask")[None, None], {"device": DEVICE}
    shape, pair = tuple(x.shape[2:]), lambda a, x=x: lambda: a.A_adjoint(a.A(x))
    masked = physics.LinearPhysics(
        A=lambda x: torch.fft.fft2(x, norm="ortho") * mask,
        A_adjoint=lambda y: torch.fft.ifft2(y * mask, norm="ortho").real,
    )
    y, two = masked.A(x), torch.cat([x, x], 1)
    network = Denoiser(p).to(DEVICE, memory_format=torch.channels_last).requires_grad_(False)
    wavelets = deepinv.models.WaveletDenoiser(level=4, wv="db8", **on)

    def tomography(**options):  # it takes only squares, so it gets one of about as many pixels
        side = int(np.sqrt(x.numel()))
        beam = physics.Tomography(
            torch.rad2deg(tensor("angles")), side, normalize=False, **on, **options
        )
        return beam, torch.ones((1, 1, side, side), **on)

    def back_projection():
        beam, image = tomography()
        return partial(beam.fbp, beam.A(image))

    def solver(kind, prior, **settings):
        solve = kind(data_fidelity=optim.L2(), prior=prior, max_iter=STEPS, **settings)
        return lambda: solve(y, masked)

    def chain(iterator, denoiser, calls=1, **settings):
        step = iterator({"step_size": 0.1, "alpha": 1e-6, "sigma": 0.01} | settings)
        given = y, masked, optim.L2(), optim.ScorePrior(denoiser), 0
        return lambda: [step({"x": x}, *given) for _ in range(STEPS // calls)]

    def dps():
        sampler = sampling.DPS(network, num_steps=STEPS, dtype=torch.float32, **on)
        return lambda: sampler(y, masked, x_init=x.shape)

    blur = deepinv.physics.functional.gaussian_blur((17, 17), 2.0)
    coils = {"mask": tensor("lines"), "coil_maps": tensor("maps", torch.complex64)[None]}
    whole = {
        "NUFFT": lambda: pair(
            physics.RadioInterferometry(shape, tensor("points").T.contiguous(), **on)
        ),
        "MaskedFourier": lambda: pair(masked),
        "Blur": lambda: pair(physics.BlurFFT((1, *shape), blur, **on)),
        "Inpainting": lambda: pair(physics.Inpainting((1, *shape), mask, **on)),
        "mri.Cartesian": lambda: pair(physics.MultiCoilMRI(**coils, img_size=shape, **on), two),
        "ct.ParallelBeam": lambda: pair(*tomography()),
        "ct.FanBeam": lambda: pair(*tomography(fan_beam=True)),
        "ct.fbp": back_projection,
        "radio-denoiser": lambda: lambda: network(x, 0.01),
        "metrics.psnr": lambda: partial(deepinv.metric.PSNR(), x + 0.01, x),
        "metrics.ssim": lambda: partial(deepinv.metric.SSIM(), x + 0.01, x),
    }
    sparse = optim.WaveletPrior(level=4, wv="db8", **on)
    weak = {"lambda_reg": 1e-3}
    stepwise = {
        "MAP, wavelets": lambda: solver(optim.FISTA, sparse, **weak),
        "MAP, total variation": lambda: solver(optim.FISTA, optim.TVPrior(n_it_max=3), **weak),
        "PnP": lambda: solver(optim.FISTA, optim.PnP(network), sigma_denoiser=0.01),
        "MYULA": lambda: chain(sampling.ULAIterator, wavelets),
        "SKROCK": lambda: chain(sampling.SKRockIterator, wavelets, 5, inner_iter=5, eta=0.05),
        "PnPULA": lambda: chain(sampling.ULAIterator, network),
        "Diffusion, DPS": dps,
    }
    return whole, stepwise


@torch.no_grad()
def main(path):
    p = np.load(path)
    whole, stepwise = counterparts(p)
    results = {}
    for name, make in (whole | stepwise).items():
        if name in p["names"]:
            results[name] = median_time(make(), 0.3) / (STEPS if name in stepwise else 1)
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
