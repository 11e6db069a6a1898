"""Rules that turn scores into the least scale with a guaranteed miss rate.

The loss of an image is the fraction of its scores over the scale. Scales are exact, not from a
grid, and infinite when there are too few images.
"""

import bisect
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxuq.calibration.bounds import BOUNDS, ROUNDING, wsr, wsr_bets
from jaxuq.calibration.scores import SortedScores
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import is_traced, pytree, static

MAX_IMAGES = 2**17


class _RiskRule:
    def __call__(self, scores: Any, mask: Any = None) -> Any:
        """The scale for `scores` (images, ...), counting only those in `mask`."""
        if np.ndim(scores) == 0:
            raise ValueError("scores must have one row for each image")
        if not is_traced(scores, mask):
            return self._on_host(scores, mask)
        scores = jnp.asarray(scores, float)
        result = jax.ShapeDtypeStruct((), scores.dtype)
        fixed = jax.lax.stop_gradient(scores)
        scale = jax.pure_callback(self._on_host, result, fixed, mask, vmap_method="sequential")
        # A finite scale is one of the scores, and has its derivative.
        is_it = (fixed == scale) & jnp.isfinite(scale) & (True if mask is None else mask != 0)
        return jnp.where(is_it.any(), scores.ravel()[jnp.argmax(is_it)], scale)

    def _on_host(self, scores: Any, mask: Any) -> np.floating:
        scores = np.asarray(scores)
        mask = None if mask is None else np.broadcast_to(np.asarray(mask, bool), scores.shape)
        ordered = SortedScores(scores, mask)
        return ordered.values.dtype.type(self._scale(ordered) if len(ordered) else math.inf)

    def _scale(self, scores: SortedScores) -> float:
        raise NotImplementedError


@pytree
class CRC(_RiskRule):
    """Conformal risk control (Angelopoulos et al. 2024): the expected loss is at most `alpha`."""

    alpha: float = static(default=0.1)

    def __post_init__(self) -> None:
        _require_probability("alpha", self.alpha)

    def __str__(self) -> str:
        return f"at least {100 * (1 - self.alpha):g}% on average (conformal risk control)"

    def _scale(self, scores: SortedScores) -> float:
        allowed = self.alpha * (len(scores) + 1) - 1 + ROUNDING
        return scores.least(lambda losses: losses.sum() <= allowed)


@pytree
class RCPS(_RiskRule):
    """Risk-controlling prediction sets (Bates et al. 2021).

    With probability 1 - `delta` over the calibration images, the expected loss is at most `alpha`.
    `bound` is "wsr", "hoeffding-bentkus" or "hoeffding"; choose it before seeing the scores.
    """

    alpha: float = static(default=0.1)
    delta: float = static(default=0.1)
    bound: str = static(default="wsr")

    def __post_init__(self) -> None:
        _require_probability("alpha", self.alpha)
        _require_probability("delta", self.delta)
        if self.bound not in BOUNDS:
            raise ValueError(f"bound must be one of {', '.join(BOUNDS)}, not {self.bound!r}")

    def __str__(self) -> str:
        return (
            f"at least {100 * (1 - self.alpha):g}% on average, with "
            f"{100 * (1 - self.delta):g}% confidence (RCPS, {self.bound} bound)"
        )

    def upper_bound(self, losses: Any) -> float:
        """The upper confidence bound on the mean of `losses`, each in [0, 1]."""
        losses, grid = np.asarray(losses, float), 2**40
        holds = lambda step: BOUNDS[self.bound](losses, step / grid, self.delta)
        return bisect.bisect_left(range(grid), True, lo=1, key=holds) / grid

    def _scale(self, scores: SortedScores) -> float:
        if self.bound != "wsr":
            return scores.least(lambda losses: BOUNDS[self.bound](losses, self.alpha, self.delta))
        bets = self._bets(scores)
        return scores.least(lambda losses: wsr(losses, self.alpha, self.delta, bets))

    def _bets(self, scores: SortedScores) -> np.ndarray:
        """Bets that are the same at every scale, which makes bisection exact.

        Each uses the losses of earlier images, at a scale that was fitted to earlier images.
        """
        n = len(scores)
        bets = wsr_bets(np.empty(0), n, self.delta)
        while (seen := len(bets)) < n:
            pilot = scores.least(lambda losses: losses.mean() <= self.alpha, seen)
            later = wsr_bets(scores.losses(pilot, 2 * seen), n, self.delta)
            bets = np.r_[bets, later[seen : min(2 * seen, n)]]
        return bets


def images_needed(rule: Rule) -> int:
    """The fewest images for which `rule` can give a finite scale."""
    is_enough = lambda n: bool(np.isfinite(rule(np.zeros((n, 1)))))
    most = 1
    while not is_enough(most):
        if (most := 2 * most) > MAX_IMAGES:
            raise ValueError(f"this guarantee needs over {MAX_IMAGES} images; ask for a weaker one")
    return bisect.bisect_left(range(most), True, lo=most // 2 + 1, key=is_enough)


def _require_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.1 for 90%, not {value}")
