"""Sparsity in a redundant dictionary of curvatures at several scales."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import frequencies
from jaxuq.core.protocols import Observation, Shape
from jaxuq.core.pytree import is_traced, pytree, replace, require_positive

LEVELS = 4
SMOOTHING = np.outer([1, 2, 1], [1, 2, 1]) / 16
HESSIAN = (
    np.outer([1, -2, 1], [0, 1, 0]) / 4,
    np.outer([0, 1, 0], [1, -2, 1]) / 4,
    np.outer([0, -1, 1], [0, -1, 1]) / np.sqrt(8),
)
PIXEL_AREA = np.array([1, 1, 4, 16])  # levels after the second are sampled more coarsely

# Slopes and knees in units of the noise, and how they follow each level's sensitivity. They were
# fitted to simulated skies seen through generated arrays, at input SNRs of 15 to 45 dB.
SLOPES, SLOPE_POWER = 0.5 * 0.65 ** np.arange(4), 0.4
KNEES, KNEE_POWER = 0.15 * 0.6 ** np.arange(4), -0.1
LEAST_SENSITIVITY = 0.05
BRIGHTNESS = 0.03


@pytree
class MultiscalePrior:
    """g(x) = sum over levels and pixels of strength slope knee ((1 + (c / knee)^2)^(p/2) - 1) / p.

    c is the norm of the smoothed image's three second derivatives, with a little of its brightness.
    So it is nearly the same at every position and angle: it takes points, jets and diffuse
    emission alike. Below the knee it is Gaussian; above, it grows as c^p. With `power` p = 1 it is
    convex. Below 1 it shrinks bright features less, and gives better images. Edges are periodic.

    `slopes` and `knees`, one for each of four levels, are set by `adapt` from the noise and the
    coverage, unless they are given.
    """

    strength: ArrayLike = 1.0
    power: ArrayLike = 0.7
    slopes: Array | None = None
    knees: Array | None = None

    def __post_init__(self) -> None:
        require_positive(**vars(self))
        if not is_traced(self.power) and np.asarray(self.power) > 2:
            raise ValueError(f"power must be at most 2, not {self.power}")
        if {np.shape(self.slopes), np.shape(self.knees)} not in ({()}, {(LEVELS,)}):
            raise ValueError(f"give {LEVELS} slopes and {LEVELS} knees, or neither")

    @jax.jit
    def potential(self, x: Array) -> Array:
        slopes, knees = self._settings()
        total = jnp.zeros((), x.dtype)
        for level, (_, size) in enumerate(_analyse(x, knees)):
            excess = jnp.expm1(self.power / 2 * jnp.log1p(size)).sum() / self.power
            total += PIXEL_AREA[level] * slopes[level] * knees[level] * excess
        return total

    @jax.jit
    def gradient(self, x: Array) -> Array:
        # By hand: the transposes that JAX derives for stencils run five times slower on a CPU.
        slopes, knees = self._settings()
        total = None
        for level, (bands, size) in reversed(list(enumerate(_analyse(x, knees)))):
            weight = PIXEL_AREA[level] * slopes[level] * jnp.exp((self.power / 2 - 1) * jnp.log(1 + size))
            *curvatures, smooth = (weight * band for band in bands)
            smooth = BRIGHTNESS * smooth + (0 if total is None else _undo_sampling(total, smooth.shape))
            pairs = zip((*curvatures, smooth), (*HESSIAN, SMOOTHING), strict=True)
            total = sum(_stencils(band, [taps[::-1, ::-1]], level)[0] for band, taps in pairs)
        return jnp.asarray(total)

    def curvature(self, shape: Shape) -> Array:
        slopes, knees = self._settings()
        return sum(slopes[j] / knees[j] * power for j, power in enumerate(_band_powers(shape)))

    def adapt(self, obs: Observation) -> "MultiscalePrior":
        if self.slopes is not None:
            return self
        spectrum = obs.spectrum()
        seen = [jnp.sum(power * spectrum) / jnp.sum(power) for power in _band_powers(obs.shape)]
        sensitivity = LEAST_SENSITIVITY + jnp.stack(seen)
        slopes = SLOPES * sensitivity**SLOPE_POWER / obs.noise
        return replace(self, slopes=slopes, knees=KNEES * sensitivity**KNEE_POWER * obs.noise)

    def rescale(self, s: ArrayLike) -> "MultiscalePrior":
        if self.slopes is None or self.knees is None:
            return self
        return replace(self, slopes=self.slopes * s, knees=self.knees / s)

    def _settings(self) -> tuple[Array, Array]:
        if self.slopes is None or self.knees is None:
            raise ValueError("the prior has no slopes and knees yet: give them, or call adapt(obs)")
        return self.strength * jnp.asarray(self.slopes), jnp.asarray(self.knees)


def _analyse(x: Array, knees: Array) -> list[tuple[list[Array], Array]]:
    """At each level, the four bands in units of its knee, and the sum of their squares."""
    if x.ndim != 2:
        raise ValueError(f"MultiscalePrior needs an image of two axes, not {x.shape}")
    levels = []
    for level in range(LEVELS):
        *curvatures, smooth = _stencils(x, (*HESSIAN, SMOOTHING), level)
        bands = [band / knees[level] for band in (*curvatures, BRIGHTNESS * smooth)]
        levels.append((bands, jnp.asarray(sum(band * band for band in bands))))
        x = smooth if level == 0 else lax.slice(smooth, (0, 0), smooth.shape, (2, 2))
    return levels


def _undo_sampling(x: Array, shape: Shape) -> Array:
    if x.shape == shape:
        return x
    spaced = lax.pad(x, jnp.zeros((), x.dtype), [(0, 1 - n % 2, 1) for n in shape])
    return lax.optimization_barrier(spaced)


def _stencils(x: Array, stencils: tuple[np.ndarray, ...] | list[np.ndarray], level: int) -> list:
    """Periodic correlations with 3 x 3 stencils, whose taps are 2 apart after the first level."""
    step, (rows, columns) = min(level + 1, 2), x.shape
    # Without the barrier, XLA computes the input again for every tap.
    padded = lax.optimization_barrier(jnp.pad(x, step, mode="wrap"))
    moved = lambda i, j: lax.slice(padded, (i, j), (i + rows, j + columns))
    return [
        sum(float(taps[i, j]) * moved(int(step * i), int(step * j)) for i, j in np.argwhere(taps))
        for taps in stencils
    ]


def _band_powers(shape: Shape) -> list[Array]:
    """The squared frequency response of each level."""
    if len(shape) != 2:
        raise ValueError(f"MultiscalePrior needs an image of two axes, not {shape}")
    powers, smooth = [], jnp.ones(())
    for level in range(LEVELS):
        a, b = (jnp.sin(jnp.pi * 2**level * f) ** 2 for f in frequencies(shape))
        powers.append(smooth**2 * ((a + b) ** 2 + (BRIGHTNESS * (1 - a) * (1 - b)) ** 2))
        smooth *= (1 - a) * (1 - b)
    return powers
