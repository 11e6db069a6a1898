"""Calibrate any Uncertainty on known images, seen through the user's own instrument."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import Adjustment, BandOffsets, BandScales, Calibrated, Guarantee
from jaxuq.calibration.cases import Case, Cases, Simulate, Simulations
from jaxuq.calibration.rules import CRC, RCPS, Simultaneous, images_needed
from jaxuq.calibration.trials import Trials, run_trials
from jaxuq.core.checks import require_positive
from jaxuq.core.protocols import Observation, Rule, Uncertainty
from jaxuq.core.pytree import as_pytree, replace
from jaxuq.core.status import MethodFailed

BANDS = (3.0, 10.0, 30.0, 100.0)
SOURCE = 10.0
INSIDE = " It also holds for the pixels inside the mask or the object alone."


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
    inside: Any = None,
    adjustment: type[Adjustment] = BandScales,
    subjects: Any = None,
    weights: Any = None,
    simulate: Simulate | None = None,
    watch: Callable[[Case], Any] | None = None,
    population: str = "the calibration images",
    progress: bool = False,
    devices: Sequence[Any] | None = None,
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
        bands: Edges in units of `obs.noise`. With `()` and `source=None` all pixels are pooled,
            as they always are for a simultaneous rule.
        source: The true brightness, in units of `obs.noise`, above which a pixel is on source.
        inside: A mask, or a function that makes one of each true image, such as a survey's
            footprint or an object's outline. The promise is made for those pixels too.
        adjustment: `BandScales` multiplies the widths, and `BandOffsets` adds to them.
        subjects: A label for each truth, if several come from one subject.
        weights: For each truth, and last for `obs`, how much likelier a known shift makes it.
        simulate: `simulate(key, truth)` gives an observation; by default `obs.simulate`.
        watch: Called with each `Case`, on any thread and in any order.
        population: What the truths are, for the guarantee's text.
        progress: Show a progress bar.
        devices: Local ones, which take the images in turn.

    Raises:
        ValueError: There are too few images for the rule; the message says how many it needs.
        MethodFailed: The method failed, or had zero width, too often for any scale to do.
    """
    cases = Simulations(
        key,
        method,
        obs,
        truths,
        target=target,
        simulate=simulate,
        progress=progress,
        devices=devices,
    )
    options = bands, source, adjustment, subjects, weights, population, watch, inside
    found, guarantee = fit_adjustment(cases, rule, *options)
    guarantee = replace(guarantee, noise=obs.noise, dof=obs.dof)
    return Calibrated(as_pytree(method), found, guarantee, cases.target)


def fit_adjustment(
    cases: Cases,
    rule: Rule | None,
    bands: Sequence[float],
    source: float | None,
    adjustment: type[Adjustment],
    subjects: Any,
    weights: Any,
    population: str,
    watch: Callable[[Case], Any] | None = None,
    inside: Any = None,
) -> tuple[Adjustment, Guarantee]:
    """The work of `calibrate`, for any cases. The guarantee does not yet name the instrument."""
    rule = CRC() if rule is None else rule
    if isinstance(rule, type) or not callable(rule):
        raise TypeError(f"the rule must be one such as CRC(0.1), not {rule!r}")
    if adjustment not in (BandScales, BandOffsets):
        raise TypeError(f"adjustment must be BandScales or BandOffsets, not {adjustment!r}")
    edges = tuple(map(float, bands))
    require_positive(bands=edges, source=source)
    if sorted(set(edges)) != list(edges) or len(edges) > 100:
        raise ValueError(f"bands must be at most 100 increasing numbers, not {edges}")
    levels = () if source is None else tuple(source / 2**halvings for halvings in (3, 2, 1, 0))
    if isinstance(rule, Simultaneous):
        edges, levels, inside = (), (), None
    is_ours = isinstance(rule, CRC | RCPS | Simultaneous)
    choose = labelled(rule, len(cases), subjects, weights)

    trials = run_trials(cases, adjustment.score, edges, levels, inside, watch, may_thin=is_ours)
    if not trials.is_image:
        edges = levels = ()
    scales, separate = _band_scales(trials, choose, len(edges))
    least_source = np.inf
    for level in range(len(levels), 0, -1):
        if _is_enough(choose, mask := trials.within(trials.true_level, level, len(levels))):
            # Misses only fall as a scale grows, so the larger of two scales keeps both promises.
            scales = np.maximum(scales, choose(trials.scores, mask))
            least_source = levels[level - 1]
            break
    if trials.inside is not None:
        if not _is_enough(choose, mask := trials.within(trials.inside, 1, 1)):
            raise ValueError("too few of the calibration images have any pixel in `inside`")
        scales = np.maximum(scales, choose(trials.scores, mask))
    if not np.isfinite(scales).all():
        raise MethodFailed(_why_infinite(trials, images_needed(rule)))
    guarantee = Guarantee(
        separate=jnp.asarray(separate, bool),
        source=jnp.asarray(least_source),
        noise=jnp.zeros(()),
        dof=jnp.int32(0),
        edges=edges,
        shape=cases.shape,
        images=len(cases),
        rule=str(rule) if is_ours else "as often as the rule asks",
        population=population,
        failures=jnp.asarray(trials.failed.sum(), jnp.int32),
        remark=INSIDE * (inside is not None) + _remark(subjects, weights),
    )
    return adjustment(jnp.asarray(edges), jnp.asarray(scales)), guarantee


def _band_scales(trials: Trials, rule: Rule, edges: int) -> tuple[Any, Any]:
    """A scale for each band, and which edges still divide bands that have images enough."""
    starts, top = [], edges
    for first in range(edges, -1, -1):
        if not edges or _is_enough(rule, trials.within(trials.band, first, top)):
            starts.append(first)
            top = first - 1
    starts[-1] = 0  # what is left at the faint end joins the band above it
    scales, top = np.empty(edges + 1), edges
    for first in starts:
        scales[first : top + 1] = rule(trials.scores, trials.within(trials.band, first, top))
        top = first - 1
    return scales, np.isin(np.arange(1, edges + 1), starts)


def _is_enough(rule: Rule, mask: np.ndarray) -> bool:
    """Whether the images that have a value in `mask` can give a finite scale."""
    return bool(np.isfinite(rule(np.zeros((len(mask), 1)), mask.any(axis=1, keepdims=True))))


def labelled(rule: Any, count: int, subjects: Any = None, weights: Any = None) -> Rule:
    """The rule with these labels bound, if so many images can be enough for it."""
    given = {"subjects": subjects, "weights": weights}
    choose = functools.partial(rule, **{k: v for k, v in given.items() if v is not None})
    if count and np.isfinite(choose(np.zeros((count, 1)))):
        return choose
    if weights is not None:
        raise ValueError("the new image outweighs too many of the calibration images: use more")
    found = count if subjects is None else len(np.unique(subjects))
    kind = "calibration images" if subjects is None else "subjects"
    raise ValueError(f"this guarantee needs at least {images_needed(rule)} {kind}, not {found}")


def _remark(subjects: Any, weights: Any) -> str:
    if subjects is not None:
        count = len(np.unique(subjects))
        return f" It is for the mean over a new subject's images, from {count} subjects."
    if weights is None:
        return ""
    shares = np.asarray(weights[:-1], float) / np.sum(weights[:-1])
    return (
        f" They were weighted for a shift, and count as {1 / np.sum(shares**2):.1f}; it holds only "
        "for new images of at most the last weight."
    )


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
