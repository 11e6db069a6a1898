"""Calibrate any Uncertainty on known images, seen through the user's own instrument."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import Adjustment, BandOffsets, BandScales, Calibrated, Guarantee
from jaxuq.calibration.rules import CRC, RCPS, images_needed
from jaxuq.calibration.scores import scratch
from jaxuq.calibration.trials import Simulate, Trials, count_images, run_trials
from jaxuq.core.protocols import Observation, Rule, Uncertainty
from jaxuq.core.pytree import as_pytree, require_positive
from jaxuq.core.status import MethodFailed

BANDS = (3.0, 10.0, 30.0, 100.0)
SOURCE = 10.0


def calibrate(
    key: Array,
    method: Uncertainty,
    obs: Observation,
    truths: Any,
    rule: Rule | None = None,
    *,
    target: Callable[[Array], Array] | None = None,
    bands: Sequence[float] = BANDS,
    source: float | None = SOURCE,
    adjustment: type[Adjustment] = BandScales,
    simulate: Simulate | None = None,
    population: str = "the calibration images",
    progress: bool = False,
) -> Calibrated:
    """Scale `method`'s widths so that they cover images like `truths` as often as `rule` asks.

    The miss rate is controlled in each band of estimated brightness, and on truly bright pixels,
    so that empty sky cannot hide missed sources. A band that too few images reach joins its
    neighbour, and `source` is lowered likewise; the guarantee records both.

    Args:
        truths: Images in the units of `obs`: an array, or anything that yields images or batches
            of them and can be read more than once. They must not have been used to tune `method`.
        rule: `CRC(0.1)` by default.
        target: The function of the image that the intervals are for; by default the method's own.
            A plain function or a wrapper hides its target, so name it here.
            Bands and `source` apply only if its value has the image's shape.
        bands: Edges in units of `obs.noise`. With `()` and `source=None` all pixels are pooled.
        source: The true brightness, in units of `obs.noise`, above which a pixel is on source.
        adjustment: `BandScales` multiplies the widths, and `BandOffsets` adds to them.
        simulate: `simulate(key, truth)` gives an observation; by default `obs.simulate`.
        population: What the truths are, for the guarantee's text.
        progress: Show a progress bar.

    Raises:
        ValueError: There are too few images for the rule; the message says how many it needs.
        MethodFailed: The method failed, or had zero width, too often for any scale to do.
    """
    rule = CRC() if rule is None else rule
    if adjustment not in (BandScales, BandOffsets):
        raise TypeError(f"adjustment must be BandScales or BandOffsets, not {adjustment!r}")
    edges = tuple(map(float, bands))
    require_positive(bands=edges, source=source)
    if sorted(set(edges)) != list(edges) or len(edges) > 100:
        raise ValueError(f"bands must be at most 100 increasing numbers, not {edges}")
    count, needed = count_images(truths, obs.shape), images_needed(rule)
    if count < needed:
        raise ValueError(f"this guarantee needs at least {needed} calibration images, not {count}")

    target, method = as_pytree(_target_of(method, target)), as_pytree(method)
    levels = () if source is None else tuple(source / 2**halvings for halvings in (3, 2, 1, 0))
    trials = run_trials(
        key, method, obs, truths, count, target, adjustment.score, simulate, edges, levels, progress
    )
    if not trials.is_image:
        edges = levels = ()

    scales, separate = _band_scales(trials, rule, len(edges), needed)
    # Misses only fall as a scale grows, so the larger of two scales keeps both promises.
    level = next((i for i in range(len(levels), 0, -1) if trials.reaching(i) >= needed), 0)
    if level:
        scales = np.maximum(scales, _scale(trials, rule, trials.true_level, level, len(levels)))
    if not np.isfinite(scales).all():
        raise MethodFailed(_why_infinite(trials, needed))
    guarantee = Guarantee(
        separate=jnp.asarray(separate, bool),
        source=jnp.asarray(levels[level - 1] if level else np.inf),
        noise=obs.noise,
        dof=obs.dof,
        edges=edges,
        shape=obs.shape,
        images=count,
        rule=str(rule) if isinstance(rule, CRC | RCPS) else "as often as the rule asks",
        population=population,
        failures=jnp.asarray(trials.failed.sum(), jnp.int32),
    )
    return Calibrated(
        method, adjustment(jnp.asarray(edges), jnp.asarray(scales)), guarantee, target
    )


def _target_of(method: Any, target: Any) -> Any:
    method = inspect.unwrap(method)  # sees through jax.jit
    if target is None:
        return getattr(method, "target", None)
    if getattr(method, "target", target) is None:
        raise ValueError("the method's intervals are for the image; give it the same target")
    return target


def _band_scales(trials: Trials, rule: Rule, edges: int, needed: int) -> tuple[Any, Any]:
    """A scale for each band, and which edges still divide bands that have images enough."""
    starts, top = [], edges
    for first in range(edges, -1, -1):
        if trials.holding(first, top) >= needed:
            starts.append(first)
            top = first - 1
    starts[-1] = 0  # what is left at the faint end joins the band above it
    scales, top = np.empty(edges + 1), edges
    for first in starts:
        scales[first : top + 1] = _scale(trials, rule, trials.band, first, top)
        top = first - 1
    return scales, np.isin(np.arange(1, edges + 1), starts)


def _scale(trials: Trials, rule: Rule, labels: np.ndarray, first: int, last: int) -> float:
    mask = scratch(labels.shape, bool)
    for row, label, failed in zip(mask, labels, trials.failed, strict=True):
        # A failed image has no usable bands, so it counts against them all.
        row[:] = failed | ((first <= label) & (label <= last))
    return float(rule(trials.scores, mask))


def _why_infinite(trials: Trials, needed: int) -> str:
    if failed := int(trials.failed.sum()):
        problems = "; ".join(trials.status.problems())
        return (
            f"the method failed on {failed} of {len(trials.failed)} calibration images: {problems}"
        )
    return (
        "no finite scale gives the coverage: the method's widths are zero where it is wrong. Give "
        f"them a floor, or use well over the {needed} images that the rule needs"
    )
