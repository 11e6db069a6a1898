"""The peers' half of instruments.py. It runs in their environment, and prints JSON."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import astra
import numpy as np
import sigpy
import sigpy.mri
from lenspack.image.inversion import ks93inv

STRENGTHS = (3e-4, 1e-3, 3e-3, 1e-2)
STEPS = (10, 15, 20, 30, 45, 70, 100)
SLACK = 0.2  # dB under its best, at which a peer is stopped


def error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def best_time(function):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def projectors(p):
    volume, count = astra.create_vol_geom(*p["body"].shape), p["parallel"].shape[1]
    parallel = astra.create_proj_geom("parallel", 1, count, p["angles"])
    distances = float(p["source"]), float(p["detector"] - p["source"])
    fan = astra.create_proj_geom("fanflat", float(p["spacing"]), count, p["angles"], *distances)
    kinds = {
        "parallel": (parallel, "strip linear line"),
        "fan": (fan, "strip_fanflat line_fanflat"),
    }
    return {
        beam: {name: astra.create_projector(name, geometry, volume) for name in names.split()}
        for beam, (geometry, names) in kinds.items()
    }


def tuned(solve, truth):
    """Its best strength, and the fewest steps that come near its best image."""
    quality = lambda *settings: -20 * np.log10(error(solve(*settings), truth))
    best, strength = max((quality(s, STEPS[-1]), s) for s in STRENGTHS)
    steps = next(n for n in STEPS if quality(strength, n) > best - SLACK or n == STEPS[-1])
    found = {"snr": quality(strength, steps), "strength": strength, "steps": steps}
    return found | {"seconds": best_time(lambda: solve(strength, steps))}


def bart_solver(folder, kspace, maps):
    for name, array in (("kspace", kspace), ("maps", maps)):
        (folder / f"{name}.hdr").write_text("# Dimensions\n{1} {2} 1 {0}\n".format(*array.shape))
        array.astype(np.complex64).swapaxes(1, 2).tofile(folder / f"{name}.cfl")

    def solve(strength, steps):
        words = f"bart pics -d0 -w1 -l1 -r{strength} -i{steps} kspace maps image".split()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        return np.fromfile(folder / "image.cfl", np.complex64).reshape(kspace.shape[:0:-1]).T

    return solve


def main(path):
    p = dict(np.load(path))
    maps, image, made = p["maps"], p["image"].astype(np.complex64), projectors(p)
    project = lambda projector: astra.create_sino(p["body"], projector)[1]
    first, second = ks93inv(p["kappa"], 0 * p["kappa"])
    off_grid = sigpy.nufft(maps * image, p["path"] * image.shape, oversamp=2, width=6)
    errors = {
        "shear": error(p["shear"], first + 1j * second),
        "on_grid": error(p["on_grid"], p["mask"] * sigpy.mri.linop.Sense(maps)(image)),
        "off_grid": error(p["off_grid"], off_grid),
        "parallel": error(p["parallel"], project(made["parallel"]["strip"])),
        "fan": error(p["fan"], project(made["fan"]["strip_fanflat"])),
    }
    pair = lambda q: best_time(lambda: astra.create_backprojection(project(q), q))
    times = {beam: {name: pair(q) for name, q in each.items()} for beam, each in made.items()}

    def by_sigpy(strength, steps):
        options = {"max_iter": steps, "show_pbar": False, "alpha": 1.0}  # given its step size
        return sigpy.mri.app.L1WaveletRecon(p["kspace"], maps, strength, **options).run()

    with tempfile.TemporaryDirectory() as folder:
        solvers = {"sigpy": by_sigpy, "bart": bart_solver(Path(folder), p["kspace"], maps)}
        found = {name: tuned(solve, image) for name, solve in solvers.items()}
    print(json.dumps({"errors": errors, "ct": times, "mri": found}))


if __name__ == "__main__":
    main(sys.argv[1])
