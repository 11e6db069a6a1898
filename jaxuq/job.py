"""The calibrated job for any instrument."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxuq.calibrated_image import CalibratedImage, random_key, require_alpha
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.cases import Simulate
from jaxuq.calibration.rules import CRC
from jaxuq.core.protocols import Observation, Uncertainty
from jaxuq.defaults import default_prior, fixed_steps
from jaxuq.intervals.summaries import Spread
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.samplers.transforms import SYMMETRIES, Transform

STEPS, DRAWS, DRAW_STEPS = 100, 8, 15
FLOOR = 0.5  # under the raw widths, times the noise
UNLIKE_UNITS = 5.0


def image(
    obs: Observation,
    truths: Any,
    *,
    alpha: float = 0.1,
    method: Uncertainty | None = None,
    subjects: Any = None,
    seed: int = 0,
    progress: bool = False,
) -> CalibratedImage:
    """The image of any observation, with bounds that are calibrated on `truths`.

    Each truth is observed through the same instrument with new noise, and conformal risk control
    scales the widths in each band of brightness. `calibrate` has more options.

    Args:
        truths: Images like the one sought, in its units. At least 1 / alpha - 1 are needed, and
            three times as many give tighter bounds.
        alpha: The fraction of pixels that the intervals may miss.
        method: Any Uncertainty. By default the bootstrap of the MAP image under the prior that
            `reconstruct` uses.
        subjects: A label for each truth, if several come from one subject.

    Raises:
        ValueError: The truths are too few, or of another shape or unit.
        MethodFailed: The method failed on the data.
    """
    require_alpha(alpha)
    image_key, calibration_key = jax.random.split(random_key(seed))
    seen, simulate = compressed_if_possible(image_key, obs)
    method = default_method(obs) if method is None else method
    raw = method(image_key, seen)
    raw.status.check()
    require_like(truths, np.asarray(raw.center))
    options = {"subjects": subjects, "simulate": simulate, "progress": progress}
    calibrated = calibrate(calibration_key, method, seen, truths, CRC(alpha), **options)
    bars = calibrated.adjustment(raw, obs.noise)
    bounds = map(np.asarray, (bars.center, bars.lower, bars.upper))
    return CalibratedImage(*bounds, alpha, calibrated, obs, ())


def default_method(obs: Observation, symmetries: Sequence[Transform] = SYMMETRIES) -> Uncertainty:
    solve, refine = (fixed_steps(default_prior(obs), steps) for steps in (STEPS, DRAW_STEPS))
    return Spread(Bootstrap(solve, DRAWS, symmetries, refine=refine), floor=FLOOR)


def compressed_if_possible(key: Array, obs: Any) -> tuple[Observation, Simulate | None]:
    """The form of `obs` that is fastest to solve, and how to simulate it."""
    if not getattr(obs, "is_compressible", False):
        return obs, None
    compressed = obs.compress(jax.random.fold_in(key, 1), draws=2 * DRAWS)
    # From the data's side, so that no two images share noise through the bank.
    return compressed, lambda key, truth: obs.simulate(key, truth).anchor(compressed, truth)


def require_like(truths: Any, estimate: np.ndarray) -> None:
    if not len(truths):
        raise ValueError("there are no truths")
    level = lambda image: np.percentile(np.abs(image), 99)
    ratio = np.median([*map(level, truths)]) / level(estimate)
    if not 1 / UNLIKE_UNITS < ratio < UNLIKE_UNITS:
        raise ValueError(
            f"the truths are {ratio:.3g} times as bright as this image; scale them to its units"
        )
