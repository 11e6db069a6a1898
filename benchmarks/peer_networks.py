"""The peers' half of networks.py. It runs in their environment, and prints JSON."""

import json
import sys

import deepinv
import numpy as np
import torch
from peers import DEVICE, median_time, radio_problem, run_to, step_size
from torch.nn import functional


class Denoiser(torch.nn.Module):
    """jaxuq's `UNetDenoiser`, with its weights, for sizes that halve evenly."""

    def __init__(self, arrays):
        super().__init__()
        self.names = [name[9:-7] for name in arrays if name.endswith(".kernel")]
        self.shrink = float(arrays["shrink"])
        self.layers = torch.nn.ModuleList()
        for name in self.names:
            kernel = torch.tensor(arrays[f"denoiser.{name}.kernel"]).permute(3, 2, 0, 1)
            layer = torch.nn.Conv2d(*kernel.shape[1::-1], len(kernel[0, 0]), padding="same")
            bias = torch.tensor(arrays[f"denoiser.{name}.bias"])
            layer.load_state_dict({"weight": kernel, "bias": bias})
            self.layers.append(layer)

    def conv(self, name, x):
        return self.layers[self.names.index(name)](x)

    def block(self, name, x):
        return x + self.conv(f"unet.{name}.mix", self.conv(f"unet.{name}.spatial", x).relu())

    def forward(self, x, sigma):
        x = x / sigma
        image, detail, skips = fold(x), fold(x - smooth(x)), []
        inputs = [saturate(detail), saturate(image / 2), (detail / 4).asinh(), (image / 4).asinh()]
        features = self.block("encoder[0]", self.conv("enter", torch.cat(inputs, 1)))
        coarse = functional.avg_pool2d(x, 2)
        for scale in range(3):
            skips.append(features)
            coarse = functional.avg_pool2d(coarse, 2)
            band = 2 ** (scale + 2) * coarse
            seen = saturate(torch.cat([band - smooth(band), band / 2], 1))
            features = self.conv(f"unet.down[{scale}]", fold(features))
            features = features + self.conv(f"bands[{scale}]", seen)
            features = self.block(f"encoder[{scale + 1}]", features)
        for scale in (2, 1, 0):
            features = skips[scale] + unfold(self.conv(f"unet.up[{scale}]", features))
            features = self.block(f"decoder[{scale}]", features)
        noise = unfold(0.7 * inputs[0] + self.conv("leave", features))
        return sigma * (x - noise - self.shrink).relu()


def fold(x):
    n, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(n, h // 2, 2, w // 2, 2, c).transpose(2, 3)
    return cells.reshape(n, h // 2, w // 2, 4 * c).permute(0, 3, 1, 2)


def unfold(x):
    n, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(n, h, w, 2, 2, c // 4).transpose(2, 3)
    return cells.reshape(n, 2 * h, 2 * w, c // 4).permute(0, 3, 1, 2)


def smooth(x):
    x = functional.pad(x, (1, 1, 1, 1), "replicate")
    x = x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :]
    return (x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]) / 16


def saturate(x):
    return x * (1 + (x / 4) ** 2).rsqrt()


@torch.no_grad()
def plug_and_play(problem, denoiser):
    """deepinv's solvers with our denoiser and strength, until they near our SNR or time is up."""
    physics, data, truth, variance = radio_problem(problem)
    sigma, strength = float(problem["sigma"]), float(problem["strength"])
    step = step_size(physics, truth)
    physics.max_iter = 8  # of conjugate gradients in ADMM's data step
    settings = {
        "FISTA": {"stepsize": step, "sigma_denoiser": (strength * step * variance) ** 0.5},
        "ADMM": {"stepsize": sigma**2 / strength / variance, "sigma_denoiser": sigma},
    }
    goal = float(problem["snr"]), float(problem["seconds"])
    prior = deepinv.optim.PnP(denoiser)
    return {
        name: run_to(*goal, getattr(deepinv.optim, name), physics, data, truth, prior=prior, **own)
        for name, own in settings.items()
    }


def main(path):
    problem = np.load(path)
    denoiser = Denoiser(problem).to(DEVICE, memory_format=torch.channels_last)
    noisy = torch.tensor(problem["noisy"], device=DEVICE)[None, None]
    with torch.inference_mode():
        difference = np.abs(denoiser(noisy, 1.0).cpu().numpy() - problem["denoised"]).max()
        forward = median_time(lambda: denoiser(noisy, 1.0))
    if difference > 0.005:
        raise SystemExit(f"the two denoisers differ by {difference} of the noise")
    results = {"torch": torch.__version__, "device": DEVICE, "forward_s": forward}
    results["deepinv"] = plug_and_play(problem, denoiser)

    batch = torch.tensor(problem["batch"], device=DEVICE)[:, None]
    optimizer = torch.optim.Adam(denoiser.parameters(), 1e-5, fused=True)

    def step():
        optimizer.zero_grad()
        functional.mse_loss(denoiser(batch + 1, 1.0), batch).backward()
        optimizer.step()

    print(json.dumps(results | {"training_step_s": median_time(step)}))


if __name__ == "__main__":
    main(sys.argv[1])
