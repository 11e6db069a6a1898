"""A^H A and a wavelet MAP on M31 with MeerKAT 8 h, beside deepinv and torchkbnufft."""

import argparse

import jax.numpy as jnp
import numpy as np
from common import first_and_later, image, meerkat_problem, record, run_peer, snr, timed

import jaxuq as uq


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has peers.txt installed")
    peers = parser.parse_args().peers
    truth = image("M31")
    points, data, weight = meerkat_problem(truth, 8)
    observe = lambda: uq.Measurements(uq.NUFFT(points, truth.shape), data, weight)

    # From the arrays to the image, with default stopping. The first time compiles everything.
    strength = np.sqrt(weight * len(data))  # 1 / noise, the same at every level as in deepinv
    solve = lambda: uq.MAP(uq.WaveletPrior(strength))(observe().compress())
    (estimate, first), later = timed(solve), timed(solve)[1]
    estimate.status.check()
    measurements, x = observe(), jnp.asarray(truth)
    compressed = measurements.compress()
    ours = {
        "wavelet_map": {"first_s": first, "later_s": later, "snr_db": snr(truth, estimate.image)},
        "compressed_normal": first_and_later(lambda: compressed.normal(x)),
        "measurements_normal": first_and_later(lambda: measurements.normal(x)),
    }
    results = {"jaxuq": ours}
    print(ours, flush=True)
    if peers:
        arrays = {"truth": truth, "points": points, "data": data, "weight": weight}
        arrays |= {"strength": strength, "snr": ours["wavelet_map"]["snr_db"] - 0.05}
        theirs, normal = run_peer(peers, "peers.py", arrays), ours["compressed_normal"]["later_s"]
        results["peers"] = theirs
        results["speedup"] = {
            "normal_over_deepinv": theirs["deepinv_normal_s"] / normal,
            "normal_over_torchkbnufft": theirs["torchkbnufft_toeplitz_s"] / normal,
            "first_map_over_deepinv": theirs["deepinv_fista"]["seconds"] / first,
            "later_map_over_deepinv": theirs["deepinv_fista"]["seconds"] / later,
        }
        print(theirs, results["speedup"])
    record("speed", results)


if __name__ == "__main__":
    main()
