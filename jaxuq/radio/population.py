"""Calibration skies that would look like a given observation."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.scores import scratch
from jaxuq.core.arrays import dot, filter_image, squared_frequency
from jaxuq.core.protocols import Observation
from jaxuq.radio.examples import Skies
from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.skies.primitives import Log, choose

CANDIDATES = 6  # for each sky; the one most like the observation is kept
SPREAD = 2.0  # peaks fall within this factor of the observed one
FAINTEST_PEAK = 20.0  # times the noise, so that there are sources to cover


def matching_skies(key: Array, obs: Observation, model: Array, count: int) -> np.ndarray:
    """Independent simulated skies, about as bright and as extended as `model` looks in `obs`.

    They are compared through the instrument, so some hold emission that it cannot see.
    """
    sky_key, scale_key = jax.random.split(key)
    rows, columns = obs.shape
    peak, extent = _appearance(obs, model)

    def best(index: int) -> Array:
        numbers = range(index * CANDIDATES, (index + 1) * CANDIDATES)
        skies = [simulate_sky(jax.random.fold_in(sky_key, n), (rows, columns)) for n in numbers]
        return min(skies, key=lambda sky: abs(float(_appearance(obs, sky)[1]) - float(extent)))

    return _scaled(scale_key, obs, peak, map(best, range(count)), count)


def wider_skies(key: Array, obs: Observation, model: Array, count: int) -> np.ndarray:
    """Skies as bright as `model` looks, of any extent. Half lie on clouds that fill the field."""
    sky_key, scale_key = jax.random.split(key)
    skies = (_wide_sky(key, obs.shape) for key in jax.random.split(sky_key, count))
    return _scaled(scale_key, obs, _appearance(obs, model)[0], skies, count)


@functools.partial(jax.jit, static_argnums=1)
def _wide_sky(key: Array, shape: tuple[int, int]) -> Array:
    source_key, cloud_key, dice_key = jax.random.split(key, 3)
    dice = jax.random.uniform(dice_key, (8,), jnp.float32)
    p = choose(dice, kind=(0, 1), slope=(1, 2), contrast=(0.2, 1.5), share=Log(1e-3, 10))
    squared = squared_frequency(shape) + max(shape) ** -2
    cloud = filter_image(jax.random.normal(cloud_key, shape), squared ** (-p.slope / 2))
    cloud = jnp.exp(p.contrast * (cloud - cloud.max()) / cloud.std())
    return Skies(shape)(source_key) + jnp.where(p.kind < 0.5, p.share, 0) * cloud


def scaled_skies(key: Array, obs: Observation, model: Array, skies: Any) -> np.ndarray:
    """The user's skies, made about as bright as `model` looks in `obs`, in a random order."""
    order_key, scale_key = jax.random.split(key)

    def shuffled() -> Iterator[np.ndarray]:
        for index in np.asarray(jax.random.permutation(order_key, len(skies))):
            sky = np.asarray(skies[int(index)], float)
            if sky.shape != obs.shape or not np.isfinite(sky).all() or not sky.max() > 0:
                raise ValueError(f"sky {index} must be {obs.shape}, finite and somewhere positive")
            yield sky / sky.max()

    return _scaled(scale_key, obs, _appearance(obs, model)[0], shuffled(), len(skies))


def _scaled(key: Array, obs: Observation, peak: Array, skies: Iterable[Any], n: int) -> np.ndarray:
    center = max(float(peak), FAINTEST_PEAK * float(obs.noise))
    peaks = center * SPREAD ** np.asarray(jax.random.uniform(key, (n,), minval=-1))
    scaled = scratch((n, *obs.shape), np.float32)
    for index, sky in enumerate(skies):
        scaled[index] = np.asarray(sky) * peaks[index] / float(_appearance(obs, sky)[0])
    return scaled


@jax.jit
def _appearance(obs: Observation, sky: Array) -> tuple[Array, Array]:
    """The peak of the dirty image, and the log of the signal's power over that of such a point."""
    dirty = obs.normal(sky)
    peak = jnp.abs(dirty).max()
    return peak, jnp.where(peak > 0, jnp.log(dot(sky / peak, dirty / peak)), 0)
