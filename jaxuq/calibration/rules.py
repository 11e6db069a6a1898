"""Rules that turn scores into the least scale with a guaranteed miss rate.

The loss of an image is the fraction of its scores over the scale. Scales are exact, not from a
grid, and infinite when there are too few images.
"""

import bisect
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxuq.calibration.bounds import BOUNDS, ROUNDING, wsr, wsr_bets
from jaxuq.calibration.scores import SortedScores
from jaxuq.core.checks import require_choice, require_probability
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import assign, is_traced, pytree, static

MAX_IMAGES = 2**17


class _RiskRule:
    def __call__(
        self, scores: Any, mask: Any = None, *, subjects: Any = None, weights: Any = None
    ) -> Any:
        """The scale for `scores` (images, ...), counting only those in `mask`.

        Args:
            subjects: A label for each image. The promise is then for a new subject's mean loss.
            weights: For each image, and last for the new one, how much likelier its data are after
                a known shift than before (Tibshirani et al. 2019). Not for `RCPS`.
        """
        if np.ndim(scores) == 0:
            raise ValueError("scores must have one row for each image")
        _check_labels(np.shape(scores)[0], subjects, weights)
        on_host = functools.partial(self._on_host, subjects=subjects, weights=weights)
        if not is_traced(scores, mask):
            return on_host(scores, mask)
        scores = jnp.asarray(scores, float)
        result = jax.ShapeDtypeStruct((), scores.dtype)
        fixed = jax.lax.stop_gradient(scores)
        scale = jax.pure_callback(on_host, result, fixed, mask, vmap_method="sequential")
        # A finite scale is one of the scores, and has its derivative.
        is_it = (fixed == scale) & jnp.isfinite(scale) & (True if mask is None else mask != 0)
        return jnp.where(is_it.any(), scores.ravel()[jnp.argmax(is_it)], scale)

    def _on_host(self, scores: Any, mask: Any, subjects: Any, weights: Any) -> np.floating:
        scores = np.asarray(scores)
        mask = None if mask is None else np.broadcast_to(np.asarray(mask, bool), scores.shape)
        ordered = SortedScores(scores, mask, subjects)
        if weights is not None:
            weights = np.asarray(weights, float)[np.append(ordered.firsts, -1)]
        scale = self._scale(ordered, weights) if len(ordered) else math.inf
        return ordered.values.dtype.type(scale)

    def _scale(self, scores: SortedScores, weights: np.ndarray | None) -> float:
        raise NotImplementedError


@pytree
class CRC(_RiskRule):
    """Conformal risk control (Angelopoulos et al. 2024): the expected loss is at most `alpha`.

    For n images it takes the least scale at which (sum of their losses + 1) / (n + 1) <= alpha.
    """

    alpha: float = static(default=0.1)

    def __post_init__(self) -> None:
        require_probability(alpha=self.alpha)

    def __str__(self) -> str:
        return f"at least {100 * (1 - self.alpha):g}% on average (conformal risk control)"

    def _scale(self, scores: SortedScores, weights: np.ndarray | None) -> float:
        weights = np.ones(len(scores) + 1) if weights is None else weights / weights.max()
        allowed = self.alpha * weights.sum() - weights[-1] + ROUNDING
        return scores.least(lambda losses: np.sum(weights[:-1] * losses) <= allowed)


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
        require_probability(alpha=self.alpha, delta=self.delta)
        require_choice("bound", self.bound, BOUNDS)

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

    def _scale(self, scores: SortedScores, weights: np.ndarray | None) -> float:
        if weights is not None:
            raise ValueError("RCPS has no weighted form: use CRC or SplitConformal")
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


@pytree
class Simultaneous:
    """`rule`, where an image counts as missed if any one of its values is."""

    rule: Any

    def __call__(self, scores: Any, mask: Any = None, **labels: Any) -> Any:
        xp: Any = jnp if is_traced(scores, mask) else np
        scores = xp.asarray(scores)
        scores = scores if scores.dtype.kind == "f" else scores.astype(float)
        mask = xp.broadcast_to(xp.asarray(True if mask is None else mask, bool), scores.shape)
        axes = tuple(range(1, scores.ndim))
        worst = xp.max(scores, axes, where=mask, initial=-np.inf)
        return self.rule(worst[:, None], mask.any(axes)[:, None], **labels)

    def __str__(self) -> str:
        return f"all at once, {self.rule}"


@pytree
class SplitConformal(Simultaneous):
    """The ceil((n + 1) (1 - alpha))-th smallest of the n images' only scores, or their worst.

    This is split conformal prediction (Vovk, Gammerman and Shafer 2005).
    """

    def __init__(self, alpha: float = 0.1) -> None:
        assign(self, rule=CRC(alpha))

    def __str__(self) -> str:
        return (
            f"all at once, in at least {100 * (1 - self.rule.alpha):g}% of images (split conformal)"
        )


def conformal_p_value(scores: Any, score: float) -> float:
    """The share of all scores, the new one too, that are at least as large as the new one."""
    return (1 + int(np.sum(~(np.asarray(scores) < score)))) / (1 + np.size(scores))


def images_needed(rule: Rule) -> int:
    """The fewest images for which `rule` can give a finite scale."""
    is_enough = lambda n: bool(np.isfinite(rule(np.zeros((n, 1)))))
    most = 1
    while not is_enough(most):
        if (most := 2 * most) > MAX_IMAGES:
            raise ValueError(f"this guarantee needs over {MAX_IMAGES} images; ask for a weaker one")
    return bisect.bisect_left(range(most), True, lo=most // 2 + 1, key=is_enough)


def _check_labels(count: int, subjects: Any, weights: Any) -> None:
    if subjects is not None and np.shape(subjects) != (count,):
        raise ValueError(f"give a subject for each of {count} images, not {np.shape(subjects)}")
    if weights is None:
        return
    if subjects is not None:
        raise ValueError("give subjects or weights, not both")
    if np.shape(weights) != (count + 1,):
        raise ValueError(
            f"give {count + 1} weights, one for each image and last for the new one, not "
            f"{np.shape(weights)}"
        )
    if not (np.all(np.isfinite(weights) & (np.asarray(weights) >= 0)) and weights[-1] > 0):
        raise ValueError("weights must be finite and not negative, and the last positive")
