"""Bright points that lie between pixels.

On the grid such a point has negative wings, which a positive image lacks: it misfits by 4% of its
flux. So a smooth pedestal is added to the sky about each sharp peak, and taken from the result.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.core.arrays import blurred, frequencies
from jaxuq.core.pytree import replace
from jaxuq.networks.layers import smooth
from jaxuq.observations.compressed import Compressed

# The pedestal's flux over that of the sharp detail, and its SD. What the array cannot see of it is
# lost from the image, so it is only just high enough to hold the wings.
GAIN, WIDTH = 2.0, 2.0
MISFIT, RELIEF = 4.0, 0.75  # a residual of that times the noise must fall to this share


@jax.jit
def pedestal(rough: Array) -> Array:
    """For an image that a positive solver made."""
    return GAIN * jax.nn.relu(blurred(jax.nn.relu(rough - smooth(rough)), WIDTH))


def raised(obs: Compressed, base: Array) -> Compressed:
    """The observation of the same sky plus `base`, with the same noise."""
    return replace(obs, anchor=obs.anchor + base)


def needs_pedestal(obs: Compressed, solve: Any) -> bool:
    """Whether one mends a misfit beside the peaks of the anchor, which is a positive solution."""
    base = pedestal(obs.anchor)
    peak = lambda residual: np.abs(residual).max(where=np.asarray(base > obs.noise), initial=0)
    if (before := peak(obs.anchor_residual)) < MISFIT * obs.noise:
        return False
    obs = raised(obs, base)
    return bool(peak(obs.residual(solve(obs, obs.anchor).image)) < RELIEF * before)


@jax.jit
def off_grid(key: Array, sky: Array) -> Array:
    """The sky moved by a random part of a pixel."""
    down, across = frequencies(sky.shape)
    shift = jax.random.uniform(key, (2,)) - 0.5
    ramp = jnp.exp(-2j * np.pi * (shift[0] * down + shift[1] * across))
    return jnp.fft.ifft2(jnp.fft.fft2(sky) * ramp).real
