"""Sparsity in a redundant dictionary of curvatures at several scales."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxuq.core.arrays import frequencies, squared, total
from jaxuq.core.checks import require_plane, require_positive
from jaxuq.core.protocols import Observation, Shape
from jaxuq.core.pytree import is_traced, pytree, replace
from jaxuq.priors.stencils import HESSIAN, correlate, gather

LEVELS = 4
SMOOTHING = np.outer([1, 2, 1], [1, 2, 1]) / 16
PIXEL_AREA = np.array([1, 1, 4, 16, 16])  # levels after the second are sampled more coarsely

# Slopes and knees in units of the noise, and how they follow each level's sensitivity. They were
# fitted to simulated skies seen through generated arrays, at input SNRs of 15 to 45 dB.
SLOPES, SLOPE_POWER = np.array([3.2, 1.45, 0.95, 0.6, 1]), np.array([0.38] * 4 + [0])
KNEES, KNEE_POWER = np.array([0.024, 0.017, 0.012, 0.008, 0.02]), np.array([-0.1] * 4 + [0])
LEAST_SENSITIVITY = 0.09
BRIGHTNESS = 0.11


@pytree
class MultiscalePrior:
    """g(x) = strength sum over bands and pixels of slope knee ((1 + (c / knee)^2)^(p/2) - 1) / p.

    In four bands, c is the norm of the image's three second derivatives at one scale, with a little
    of its brightness. That is nearly the same at every position and angle, so it takes points, jets
    and diffuse emission alike. In the fifth, c is the smoothed image: it opposes the faint glow
    that positivity makes of noise where short spacings are missing. Edges are periodic.

    Below its knee each term is Gaussian, and above it grows as c^p. With `power` p = 1 the prior is
    convex. Lower powers, one for all bands or one each, shrink bright features less. `adapt` sets
    `slopes` and `knees` from the noise and the coverage, unless they are given.
    """

    strength: ArrayLike = 1.0
    power: Any = (2 / 3, 2 / 3, 2 / 3, 2 / 3, 0.2)
    slopes: Any = None
    knees: Any = None

    def __post_init__(self) -> None:
        require_positive(**vars(self))
        if not is_traced(self.power) and np.max(self.power) > 2:
            raise ValueError(f"power must be at most 2, not {self.power}")
        if {np.shape(self.slopes), np.shape(self.knees)} not in ({()}, {(LEVELS + 1,)}):
            raise ValueError(f"give {LEVELS + 1} slopes and {LEVELS + 1} knees, or neither")

    @property
    def is_convex(self) -> Any:
        """Whether every power is at least 1."""
        xp = jnp if is_traced(self.power) else np
        return xp.asarray(self.power).min() >= 1

    def potential(self, x: Array) -> Array:
        return self.terms(x).sum()

    @jax.jit
    def terms(self, x: Array) -> Array:
        slopes, knees, powers = self._settings()
        factors = PIXEL_AREA * slopes * knees / powers
        bands = [
            factor * jnp.expm1(power / 2 * jnp.log1p(sum(map(squared, band))))
            for band, factor, power in zip(_analyse(x, knees), factors, powers, strict=True)
        ]
        return jnp.concatenate(bands, axis=None)

    @jax.jit
    def gradient(self, x: Array) -> Array:
        slopes, knees, powers = self._settings()
        pulls = []
        for j, band in enumerate(_analyse(x, knees)):
            shrink = jnp.exp((powers[j] / 2 - 1) * jnp.log(1 + sum(map(squared, band))))
            pulls.append([int(PIXEL_AREA[j]) * slopes[j] * shrink * part for part in band])
        (pull,) = pulls.pop()
        for level, (*curvatures, smooth) in reversed(list(enumerate(pulls))):
            smooth = BRIGHTNESS * smooth + _undo_sampling(pull, smooth.shape)
            pairs = zip((*curvatures, smooth), (*HESSIAN, SMOOTHING), strict=True)
            pull = gather(pairs, min(level + 1, 2))
        return pull

    def curvature(self, shape: Shape) -> Array:
        slopes, knees, _ = self._settings()
        return total(slopes[j] / knees[j] * power for j, power in enumerate(_band_powers(shape)))

    def adapt(self, obs: Observation) -> MultiscalePrior:
        if self.slopes is not None:
            return self
        spectrum = obs.spectrum()
        seen = [jnp.sum(power * spectrum) / jnp.sum(power) for power in _band_powers(obs.shape)]
        sensitivity = LEAST_SENSITIVITY + jnp.stack(seen)
        slopes = SLOPES * sensitivity**SLOPE_POWER / obs.noise
        return replace(self, slopes=slopes, knees=KNEES * sensitivity**KNEE_POWER * obs.noise)

    def rescale(self, s: ArrayLike) -> MultiscalePrior:
        if self.slopes is None or self.knees is None:
            return self
        return replace(self, slopes=self.slopes * s, knees=self.knees / s)

    def _settings(self) -> tuple[Array, Array, Array]:
        if self.slopes is None or self.knees is None:
            raise ValueError("the prior has no slopes and knees yet: give them, or call adapt(obs)")
        powers = jnp.broadcast_to(jnp.asarray(self.power), LEVELS + 1)
        return jnp.asarray(self.slopes) * self.strength, jnp.asarray(self.knees), powers


def _analyse(x: Array, knees: Array) -> list[list[Array]]:
    """The parts of each band, in units of its knee."""
    require_plane(x.shape, "MultiscalePrior")
    bands = []
    for level in range(LEVELS):
        x = x if level < 2 else lax.slice(x, (0, 0), x.shape, (2, 2))
        *curvatures, x = correlate(x, (*HESSIAN, SMOOTHING), min(level + 1, 2))
        bands.append([part / knees[level] for part in (*curvatures, BRIGHTNESS * x)])
    return [*bands, [x / knees[LEVELS]]]


def _undo_sampling(x: Array, shape: Shape) -> Array:
    if x.shape == shape:
        return x
    spaced = lax.pad(x, jnp.zeros((), x.dtype), [(0, 1 - n % 2, 1) for n in shape])
    return lax.optimization_barrier(spaced)


def _band_powers(shape: Shape) -> list[Array]:
    """The squared frequency response of each band."""
    require_plane(shape, "MultiscalePrior")
    powers, smooth = [], jnp.ones(())
    for level in range(LEVELS):
        a, b = (jnp.sin(jnp.pi * 2**level * f) ** 2 for f in frequencies(shape))
        powers.append(smooth**2 * ((a + b) ** 2 + (BRIGHTNESS * (1 - a) * (1 - b)) ** 2))
        smooth *= (1 - a) * (1 - b)
    return [*powers, smooth**2]
