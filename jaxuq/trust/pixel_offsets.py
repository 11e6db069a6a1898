"""K-RCPS (Teneggi et al. 2023): widen each class of pixels by its own amount."""

from typing import Any

import jax
import numpy as np

from jaxuq.calibration.calibrate import labelled
from jaxuq.calibration.cases import Case, Cases
from jaxuq.calibration.rules import RCPS
from jaxuq.calibration.scores import scratch
from jaxuq.core.checks import require_count, require_shape
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import pytree
from jaxuq.core.results import Draws, Interval
from jaxuq.core.status import MethodFailed
from jaxuq.trust.predictions import AsIntervals, as_interval

GAMMAS = np.linspace(0.3, 0.7, 16)
SAMPLE = 4096  # values of each class, at most. The search need not be exact for the promise to be
GRID = 48


@pytree
class PixelOffsets:
    """Adds `offsets` to both widths of an interval, in the image's units."""

    offsets: Any

    def __call__(self, result: Draws | Interval) -> Interval:
        bars = as_interval(result)
        require_shape("the image", bars.center, self.offsets.shape)
        below, above = bars.below + self.offsets, bars.above + self.offsets
        return Interval(bars.center, below, above, bars.status)


def k_rcps(cases: Cases, rule: Any = None, classes: int = 8, share: float = 0.5) -> PixelOffsets:
    """Offsets with the promise of `rule`, by default `RCPS()`, and a short mean interval.

    This is K-RCPS (Teneggi et al. 2023): a pixel of class k gets max(0, offset_k + shift). The
    first `share` of the images, which must be in random order, sort the pixels into `classes` by
    how often they are missed, and weigh the classes. The rest then calibrate one common shift. It
    pays where errors keep to the same pixels, as in aligned medical images.
    """
    require_count("classes", classes)
    rule = RCPS() if rule is None else rule
    if not 0 < (first := int(share * len(cases))) < len(cases):
        raise ValueError(f"a share of {share} of {len(cases)} images leaves one part empty")
    choose: Rule = labelled(rule, len(cases) - first)

    def measure(_: int, case: Case) -> tuple[np.ndarray, np.ndarray]:
        bars = jax.device_get(case.result)
        miss = np.maximum(bars.lower - np.asarray(case.truth), np.asarray(case.truth) - bars.upper)
        return np.where(bars.status.ok & (miss == miss), miss, np.inf), bars.below + bars.above

    for index, (miss, width) in enumerate(AsIntervals(cases).map(measure)):
        if index == 0:
            misses, widths = (scratch((n, miss.size), miss.dtype) for n in (len(cases), first))
        misses[index] = miss.ravel()
        if index < first:
            widths[index] = width.ravel()
    losses = sum(row > 0 for row in misses[:first])
    labels = np.searchsorted(np.quantile(losses, np.arange(1, classes) / classes), losses)
    labels = np.unique(labels, return_inverse=True)[1]
    offsets = _shortest(misses[:first], widths, labels, getattr(rule, "alpha", 0.1))[labels]
    for row in misses[first:]:
        row[:] = np.where(row > 0, row - offsets, -np.inf)  # an interval never narrows
    if (shift := choose(misses[first:])) == np.inf:
        raise MethodFailed("no finite offsets will do: the method failed too often")
    return PixelOffsets(np.maximum(offsets + shift, 0).reshape(miss.shape).astype(miss.dtype))


def _shortest(misses: Any, widths: Any, labels: np.ndarray, alpha: float) -> np.ndarray:
    """The offset of each class with the least mean, under a convex bound on the miss rate.

    That bound is a sum over classes, so each is minimised alone, at a common price of a miss.
    """
    rng, shares, samples = np.random.default_rng(0), np.bincount(labels) / len(labels), []
    for label in range(len(shares)):
        images = rng.integers(len(misses), size=SAMPLE)
        where = images, rng.choice(np.flatnonzero(labels == label), SAMPLE)
        samples.append([misses[where] + widths[where] / 2, widths[where]])
    errors, widths = np.nan_to_num(np.array(samples, float), posinf=0).swapaxes(0, 1)[:, :, None]
    if not (top := 10 * errors.max()):
        return np.zeros(len(shares))
    grid = top * np.append(0, np.geomspace(1e-5, 1, GRID - 1))
    ratios = 2 * errors / np.maximum(widths + 2 * grid[:, None], 1e-9 * top)
    prices = top * np.geomspace(1e-6, 1e3, 200)[:, None, None]
    best = np.full(len(shares), top)
    for q in GAMMAS / (1 - GAMMAS):
        bounds = np.maximum((1 + q) * ratios - q, 0).mean(axis=-1)
        choices = (grid + prices * bounds).argmin(axis=-1)
        allowed = bounds[np.arange(len(shares)), choices] @ shares <= alpha
        best = min([best, *grid[choices[allowed]]], key=lambda offsets: offsets @ shares)
    return best
