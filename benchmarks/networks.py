"""The denoiser beside the same one in PyTorch, and plug-and-play beside deepinv's."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import (
    denoiser_arrays,
    first_and_later,
    image,
    meerkat_problem,
    record,
    run_peer,
    snr,
    timed,
)

import jaxuq as uq

CROPS = (4, 64, 64)
PATIENCE = 15  # deepinv gets this times our first call, for each of its solvers


def training_step(denoiser, batch):
    """One Adam step on the squared error."""
    optimizer = optax.adam(1e-5)
    loss = lambda model: jnp.mean((jax.vmap(model, (0, None))(batch + 1, 1.0) - batch) ** 2)

    @jax.jit
    def step(model, moments):
        updates, moments = optimizer.update(jax.grad(loss)(model), moments)
        return optax.apply_updates(model, updates), moments

    moments = optimizer.init(denoiser)
    return first_and_later(lambda: step(denoiser, moments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has peers.txt installed")
    peers = parser.parse_args().peers
    truth, denoiser = image("M31"), uq.pretrained("radio-denoiser")
    points, data, weight = meerkat_problem(truth, 8)
    observe = lambda: uq.Measurements(uq.NUFFT(points, truth.shape), data, weight).compress()

    method = uq.PnP(denoiser)
    solve = lambda: method(observe())
    (estimate, first), later = timed(solve), timed(solve)[1]
    estimate.status.check()
    rng = np.random.default_rng(0)
    noisy = jnp.asarray(100 * truth + rng.normal(size=truth.shape), jnp.float32)
    batch = jnp.asarray(rng.normal(size=CROPS), jnp.float32)
    ours = {
        "pnp": {"first_s": first, "later_s": later, "snr_db": snr(truth, estimate.image)},
        "forward": first_and_later(lambda: denoiser(noisy, 1.0)),
        "training_step": training_step(denoiser, batch),
    }
    results = {"jaxuq": ours}
    print(ours, flush=True)
    if peers:
        arrays = denoiser_arrays(denoiser)
        arrays |= {"truth": truth, "points": points, "data": data, "weight": weight}
        arrays |= {"noisy": noisy, "denoised": denoiser(noisy, 1.0), "batch": batch}
        arrays |= {"sigma": method.sigma(observe()), "strength": method.method.prior.strength}
        arrays |= {"snr": ours["pnp"]["snr_db"] - 0.05, "seconds": PATIENCE * first}
        results["peers"] = run_peer(peers, "peer_networks.py", arrays)
        print(results["peers"])
    record("networks", results)


if __name__ == "__main__":
    main()
