"""A smooth, isotropic power spectrum that explains an observation, by Whittle's likelihood."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import divide, dot, filter_image, squared, squared_frequency, vary_like
from jaxuq.core.protocols import Observation, dirty_image

KNOTS, STEPS = 10, 30
# Where the noise hides it, the spectrum goes on as a power law that slowly steepens.
SLOPE, SLOPE_SD = -1.5, 1.0
BEND, BEND_SD = -0.2, 0.4  # the change of slope for each factor e in frequency


@jax.jit
def fit_spectrum(obs: Observation) -> Array:
    """The variance of each Fourier mode, laid out as `fftn` of an image."""
    spectrum, dirty = obs.spectrum(), dirty_image(obs) / obs.noise
    parts = 2 if jnp.iscomplexobj(dirty) else 1
    power = squared(jnp.fft.fftn(dirty, norm="ortho")) / parts
    lowest = 1 / max(*obs.shape, 4)
    radius = jnp.sqrt(jnp.maximum(squared_frequency(obs.shape), lowest**2))
    spacing = np.log(0.5 * np.sqrt(len(obs.shape)) / lowest) / (KNOTS - 1)
    place = jnp.log(radius / lowest) / spacing

    # Rings, three to a knot. Modes that are hardly measured would only add their rounding errors.
    ring = jnp.clip(jnp.rint(3 * place).astype(int), 0, 3 * (KNOTS - 1)).ravel()
    total = lambda values: jnp.bincount(ring, values.ravel(), length=3 * KNOTS - 2)
    seen = spectrum / (spectrum + 0.05)
    modes = total(seen)
    mean = lambda values: divide(total(values / (spectrum + 0.05)), modes)
    ratio, gain = mean(power), mean(spectrum**2) * _uneven_depth(obs, spectrum, radius)
    between = lambda at: np.maximum(1 - np.abs(at[:, None] - np.arange(KNOTS)), 0)
    logs = _most_likely(ratio, gain, modes, between(np.arange(len(modes)) / 3), spacing)
    return jnp.exp(jnp.interp(place, np.arange(KNOTS), logs)) * obs.noise**2


def _uneven_depth(obs: Observation, spectrum: Array, radius: Array) -> Array:
    """How much more power the dirty image has than a convolution would give it, as under a mask."""
    probe = filter_image(jax.random.normal(jax.random.key(0), obs.shape, obs.dtype), radius**-0.5)
    true, even = obs.normal(probe), filter_image(probe, spectrum)
    return dot(true, true) / dot(even, even)


def _most_likely(ratio: Array, gain: Array, modes: Array, basis: np.ndarray, step: float) -> Array:
    """Logarithms at the knots, where each ring's power over the noise's is 1 + gain x spectrum."""
    slopes, bends = (np.diff(np.eye(KNOTS), n, axis=0) / step**n for n in (1, 2))
    beliefs = np.vstack([slopes.mean(axis=0) / SLOPE_SD, bends / BEND_SD])
    expected = np.array([SLOPE / SLOPE_SD, *[BEND / BEND_SD] * len(bends)])
    times = lambda a, b: jnp.matmul(a, b, precision="highest")

    def score(logs: Array, _: None) -> tuple[Array, None]:
        signal = gain * jnp.exp(times(basis, logs))
        change = (signal / (1 + signal))[:, None] * basis
        excess = ratio / (1 + signal) - 1
        pull = times(modes / 2 * excess, change) + times(expected - times(beliefs, logs), beliefs)
        weight = modes / 2 * (1 + jax.nn.relu(excess))
        curvature = times(change.T * weight, change) + beliefs.T @ beliefs + 0.3 * np.eye(KNOTS)
        move = jnp.linalg.solve(curvature, pull)
        return logs + move / jnp.sqrt(1 + jnp.mean(move**2)), None

    rough = jnp.log((jnp.abs(ratio - 1) + lax.rsqrt(modes + 1)) / (gain + 0.01))
    start = divide(times(rough * modes, basis), times(modes, basis))
    return lax.scan(score, vary_like(start, ratio, gain), length=STEPS)[0]
