"""Score each case, and record which groups of pixels its scores belong to."""

import functools
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import band_of
from jaxuq.calibration.cases import Case, Cases
from jaxuq.calibration.scores import scratch, thinned
from jaxuq.core.checks import require_shape
from jaxuq.core.results import Interval
from jaxuq.core.status import Status

Score = Callable[[Interval, Array, Array], Array]

# Where all pixels are pooled, a large set keeps so many scores, and at least so many of each image.
KEPT, KEPT_OF_EACH = 2**22, 400


@dataclass
class Trials:
    """One row for each image, one column for each value of the target."""

    scores: np.ndarray
    band: np.ndarray  # how many band edges the estimate exceeds
    true_level: np.ndarray  # how many source levels the truth exceeds
    inside: np.ndarray | None
    failed: np.ndarray
    status: Status
    is_image: bool

    def within(self, labels: np.ndarray, first: int, last: int) -> np.ndarray:
        """The values with these labels. A failed image has no usable ones, so counts in all."""
        mask = scratch(labels.shape, bool)
        for row, label, failed in zip(mask, labels, self.failed, strict=True):
            row[:] = failed | ((first <= label) & (label <= last))
        return mask


def run_trials(
    cases: Cases,
    score: Score,
    edges: tuple[float, ...],
    levels: tuple[float, ...],
    inside: Any,
    watch: Callable[[Case], Any] | None,
    may_thin: bool,
) -> Trials:
    kept = max(KEPT // len(cases), KEPT_OF_EACH) if may_thin and inside is None else sys.maxsize

    def trial(_: int, case: Case) -> Any:
        if not isinstance(bars := case.result, Interval):
            raise TypeError("the method must return an Interval; wrap a Sampler in Spread")
        if watch is not None:
            watch(case)
        is_image = np.shape(case.truth) == cases.shape
        labels = (edges, levels) if is_image else ((), ())
        noise = 1.0 if case.noise is None else case.noise
        scores, band, level, status = jax.device_get(
            _judge(score, bars, case.truth, noise, *labels)
        )
        if not any(labels):
            scores = thinned(scores, kept) if scores.size > kept else scores
            band = level = np.zeros(scores.size, np.uint8)
        region = [] if inside is None else [_mask(inside, case.truth)]
        return scores, band, level, *region, status, is_image

    results = cases.map(trial)
    first = next(results)
    rows = [scratch((len(cases), column.size), column.dtype) for column in first[:-2]]
    failed, statuses = np.zeros(len(cases), bool), Status()
    for index, (*columns, status, _) in enumerate(itertools.chain([first], results)):
        for row, column in zip(rows, columns, strict=True):
            row[index] = column.ravel()
        if any(jax.tree.leaves(status)):
            failed[index], statuses = True, statuses | status
    return Trials(rows[0], rows[1], rows[2], (*rows, None)[3], failed, statuses, first[-1])


def _mask(inside: Any, truth: Array) -> np.ndarray:
    mask = np.asarray(inside(truth) if callable(inside) else inside, bool)
    require_shape("the mask `inside`", mask, truth.shape)
    return mask


@functools.partial(jax.jit, static_argnums=(0, 4, 5))
def _judge(
    score: Score, bars: Interval, truth: Array, noise: Array, edges: Any, levels: Any
) -> Any:
    status = bars.status | Status.of(bars.center)
    scores = jnp.where(status.ok, score(bars, truth, noise), jnp.inf)
    if not edges and not levels:
        return scores, None, None, status
    label = lambda values, edges: band_of(values, noise, jnp.asarray(edges)).astype(jnp.uint8)
    return scores, label(bars.center, edges), label(truth, levels), status
