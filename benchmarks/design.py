"""Gradient descent through whole reconstructions: on where antennas stand, and on their gains."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import record, timed

import jaxuq as uq

SHAPE, CELL, ANTENNAS, TIMES = (32, 32), 4e-5, 10, 12
SOLVER = uq.MAP(uq.Positive(uq.MultiscalePrior(power=1.0)), tolerance=1e-4, max_steps=400)
START = np.random.default_rng(0).normal(0, 0.15, (ANTENNAS, 2))  # in half the widest baseline


def sky(key):
    image = uq.radio.simulate_sky(key, SHAPE, dynamic_range=30)
    return image / image.sum()


def blank(places):
    metres = 5000 * 0.3 * jnp.pad(jnp.tanh(places) / np.sqrt(2), [(0, 0), (0, 1)])
    uvw = uq.radio.tracks(
        uq.radio.Layout(metres, 0.6), frequency=1e9, declination=0.8, hours=4, samples=TIMES
    )
    return uq.radio.Visibilities(uvw, jnp.zeros(len(uvw)), 1e3)


def descend(loss, start, steps, rate):
    """Adam on `loss(parameters, key)`."""
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps), b2=0.9)

    @jax.jit
    def step(parameters, state, key):
        updates, state = optimizer.update(jax.grad(loss)(parameters, key), state)
        return optax.apply_updates(parameters, updates), state

    carry = start, optimizer.init(start)
    for key in jax.random.split(jax.random.key(0), steps):
        carry = step(*carry, key)
    return carry[0]


def antennas():
    def error(places, key):
        truth = sky(key)
        obs = blank(places).observe(SHAPE, CELL).simulate(jax.random.fold_in(key, 1), truth)
        return -uq.metrics.snr(truth, SOLVER(obs.compress()).image)

    fresh = jax.random.split(jax.random.key(1), 40)
    quality = jax.jit(lambda places: -jax.lax.map(lambda key: error(places, key), fresh).mean())
    moved, seconds = timed(lambda: descend(error, jnp.asarray(START), 200, 0.05))
    widened = max(float(quality(factor * START)) for factor in (2, 4, 8))
    found = {
        "before": float(quality(START)),
        "after": float(quality(moved)),
        "best by scaling": widened,
    }
    return {"snr on new skies": found, "steps": 200, "seconds": seconds}


def gains():
    vis, truth = blank(4 * START).scaled(1, 30), sky(jax.random.key(3))
    first, second = (np.tile(index, TIMES) for index in np.triu_indices(ANTENNAS, 1))
    true = np.random.default_rng(1).normal(0, 0.15, (2, ANTENNAS))

    def factors(logs):
        each = jnp.exp(logs[0] - logs[0].mean() + 1j * logs[1])  # the flux scale cannot be known
        return each[first] * each[second].conj()

    clean = vis.observe(SHAPE, CELL)
    noise = clean.simulate(jax.random.key(2), 0 * truth).data
    data = factors(true) * clean.operator.forward(truth) + noise

    def fit(logs):
        gain = factors(logs)
        obs = uq.Measurements(clean.operator, data / gain, vis.weight * jnp.abs(gain) ** 2)
        image = SOLVER(obs.compress()).image
        return obs.chi2(image) / obs.dof, image

    found, seconds = timed(
        lambda: descend(lambda logs, _: fit(logs)[0], jnp.zeros_like(true), 200, 0.03)
    )

    def summary(logs):
        chi2, image = fit(logs)
        wrong = jnp.sqrt(jnp.mean(jnp.abs(factors(logs) / factors(true) - 1) ** 2) / 4)
        return {
            "gain error": float(wrong),
            "reduced_chi2": float(chi2),
            "snr": float(uq.metrics.snr(truth, image)),
        }

    cases = {"before": 0 * true, "after": found, "true gains": true}
    return {name: summary(logs) for name, logs in cases.items()} | {
        "steps": 200,
        "seconds": seconds,
    }


if __name__ == "__main__":
    print(results := {"antennas": antennas(), "gains": gains()})
    record("design", results)
