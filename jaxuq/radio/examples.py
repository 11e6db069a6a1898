"""Training examples: random skies, seen through random arrays at random noise levels."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import blurred, peak_of
from jaxuq.core.checks import as_shape, require_positive
from jaxuq.core.pytree import as_pytree, assign, pytree, replace, static
from jaxuq.observations.compressed import Compressed
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.nufft import NUFFT
from jaxuq.radio.arrays import Layout, tracks
from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.skies.primitives import Log, choose

ANTENNAS = 36  # at most


@pytree
class Skies:
    """`(key) -> image`: a field of this shape, cut from a simulated sky twice as wide.

    A network that trains on small fields so meets the parts of large sources too. Some fields
    have the grain and the floor of a sky that was itself observed.
    """

    shape: tuple[int, ...] = static()

    def __init__(self, shape: tuple[int, int]) -> None:
        assign(self, shape=as_shape(shape))

    def __call__(self, key: Array) -> Array:
        sky_key, grain_key, dice_key = jax.random.split(key, 3)
        p = choose(
            jax.random.uniform(dice_key, (16,), jnp.float32),
            extent=(0.25, 1.45),
            depth=(0, 1),
            pixel=(0, 1),
            row=(0.2, 0.8),
            col=(0.2, 0.8),
            taper=(-0.1, 0.25),
            contrast=Log(0.6, 1.2),
            grain=Log(1e-5, 1e-2),
            grain_size=(0.2, 2),
            floor=(-3, 4),
            blur=(-1, 1.2),
        )
        rows, cols = self.shape
        sky = simulate_sky(
            sky_key,
            (2 * rows, 2 * cols),
            dynamic_range=10 * 1e3 ** (p.depth**1.5),
            extent=p.extent**2,
        )
        flux = jnp.cumsum(jnp.sum(sky**1.5, axis=1))
        row = jnp.sum(flux < p.pixel * flux[-1])
        corner = row - (p.row * rows).astype(int), sky[row].argmax() - (p.col * cols).astype(int)
        field = lax.dynamic_slice(sky, [jnp.maximum(at, 0) for at in corner], self.shape)

        edge = [(np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5) / n for n in self.shape]
        fade = [jnp.sin(np.pi / 2 * d / jnp.maximum(p.taper, d)) ** 2 for d in edge]
        field = field**p.contrast * jnp.outer(fade[0], fade[1])
        field = blurred(field, jnp.maximum(p.blur, 0))
        grain = blurred(jax.random.normal(grain_key, self.shape), p.grain_size)
        field = jax.nn.relu(field / field.max() + p.grain * (grain / grain.std() + p.floor))
        return field / field.max()


def random_coverage(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Points in radians per pixel and their relative weights, of which many may be zero.

    Most are tracks of an array with 6 to 36 antennas, from a ring to a dense core with outliers,
    in a snapshot or a long run. One in six is a random mask on the image's own grid.
    """
    dice_key, normal_key = jax.random.split(key)
    p = choose(
        jax.random.uniform(dice_key, (16,), jnp.float32),
        antennas=(6, ANTENNAS + 14),
        core=(0.2, 1.3),
        latitude=(0.3, 0.9),
        declination=(0.25, 1.5),
        hours=Log(0.3, 14),
        hour_angle=(-0.6, 0.6),
        turn=(0, 2 * np.pi),
        reach=(0.4, 1.7),
        unequal=(-0.4, 0.6),
        kind=(0, 6),
        spread=(0.5, 1.8),
        filled=Log(0.04, 1.0),
    )
    first, second = np.triu_indices(ANTENNAS, 1)
    samples = max(4, math.isqrt(math.prod(shape)) // 5)
    normal = jax.random.normal(normal_key, (samples * len(first), 3), jnp.float32)
    sites = normal[:ANTENNAS, :2] * jnp.exp(p.core * normal[:ANTENNAS, 2:].clip(-2, 1.5))
    uv = tracks(
        Layout(sites, p.latitude),
        frequency=1e9,
        declination=p.declination,
        hours=p.hours,
        samples=samples,
        hour_angle=p.hour_angle,
    )
    uv = lax.complex(uv[:, 0], uv[:, 1]) * jnp.exp(1j * p.turn)
    gain = jnp.exp(jnp.maximum(p.unequal, 0) * normal[-ANTENNAS:, 2])
    weight = jnp.tile(gain[first] * gain[second] * (second < p.antennas), samples)
    uv *= np.pi * p.reach / jnp.max(jnp.abs(uv) * (weight > 0))

    size, index = np.array(shape), np.arange(len(normal))
    bins = jnp.round(normal[:, :2] * p.spread * size / (2 * np.pi)) * (index > 0)[:, None]
    is_mask = p.kind < 1
    points = jnp.where(is_mask, 2 * np.pi * bins / size, jnp.stack([uv.real, uv.imag], axis=1))
    weight = jnp.where(is_mask, index < p.filled * size.prod(), weight)
    inside = jnp.abs(points).max(axis=1) <= np.pi
    return points * inside[:, None], weight * inside


@pytree
class Examples:
    """`(key) -> (observation, truth)`, with a new coverage, noise level and flux scale each time.

    `images(key)` gives the truths: `Skies`, or `jaxuq.training.Crops` of your own. The brightest
    pixel over `obs.noise` lies in `peak_to_noise`, most often near the middle on a log scale.
    """

    images: Any
    peak_to_noise: tuple[float, float] = static()

    def __init__(
        self, images: Callable[[Array], Array], peak_to_noise: tuple[float, float] = (1.5, 1e5)
    ) -> None:
        require_positive(peak_to_noise=peak_to_noise)
        assign(self, images=as_pytree(images), peak_to_noise=tuple(peak_to_noise))

    def __call__(self, key: Array) -> tuple[Compressed, Array]:
        image_key, coverage_key, noise_key, dice_key = jax.random.split(key, 4)
        dice = jax.random.uniform(dice_key, (3,), jnp.float32)
        root = Log(*np.sqrt(self.peak_to_noise))
        p = choose(dice, flux=Log(1e-4, 1e4), one=root, other=root)
        truth = p.flux * self.images(image_key)
        points, weight = random_coverage(coverage_key, truth.shape)
        weight *= (p.one * p.other / peak_of(truth)) ** 2 / weight.sum()
        obs = Measurements(NUFFT(points, truth.shape), weight=weight, nonnegative=True)
        # The residual at the truth is pure noise, so no visibilities need predicting.
        noise = obs.simulate(noise_key, jnp.zeros_like(truth)).compress()
        return replace(noise, anchor=truth), truth
