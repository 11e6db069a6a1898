"""The calibrated job for any instrument."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence, Sized
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy import ndimage

from jaxuq.calibrated_image import CalibratedImage, random_key, require_alpha
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.cases import Simulate, each_truth
from jaxuq.calibration.rules import CRC
from jaxuq.core.protocols import Observation, Uncertainty, dirty_image, require_keyed
from jaxuq.core.results import Interval
from jaxuq.defaults import default_prior, fixed_steps
from jaxuq.intervals.summaries import Spread
from jaxuq.misfit import RAISED, fitting_like
from jaxuq.samplers.bootstrap import Bootstrap
from jaxuq.samplers.transforms import SYMMETRIES, Transform

STEPS, DRAWS, DRAW_STEPS = 100, 8, 15
FLOOR = 0.5  # under the raw widths, times the noise
UNLIKE_UNITS = 5.0
REFERENCES = 9  # truths on which the fit is tried
EMPTY = 0.1  # of an image's 99th percentile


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
    scales the widths: in each band of brightness, and inside the object, so that an empty
    background cannot hide misses. If the data fit worse than the truths' do, the noise is raised
    to match, and the result says so. `calibrate` has more options.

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
    if not np.any(dirty_image(obs)):
        raise ValueError("the observation shows nothing: it has no data, or its operator no slope")
    method = default_method(obs) if method is None else method
    _require_images(truths)
    obs, misfit = fitting_like(obs, [*itertools.islice(each_truth(truths, obs), REFERENCES)])
    keys = jax.random.split(random_key(seed))
    options = {"subjects": subjects, "progress": progress}
    found = run(keys, obs, method, lambda _, estimate: like(estimate, truths), alpha, **options)
    return dataclasses.replace(found, notes=(RAISED.format(misfit),) * (misfit > 1))


def run(
    keys: Any,
    obs: Any,
    method: Uncertainty,
    truths_for: Callable[[Observation, np.ndarray], Any],
    alpha: float,
    **options: Any,
) -> CalibratedImage:
    """Make the image, and calibrate on `truths_for(obs, image)` with `calibrate`'s options."""
    seen, simulate = _fastest_form(keys[0], obs)
    require_keyed(method)
    if not isinstance(raw := method(keys[0], seen), Interval):
        raise TypeError("the method must give an Interval: wrap a sampler in Spread")
    raw.status.check()
    truths = truths_for(seen, np.asarray(raw.center))
    options |= {"source": None, "inside": inside, "simulate": simulate}
    calibrated = calibrate(keys[1], method, seen, truths, CRC(alpha), **options)
    bars = calibrated.adjustment(raw, obs.noise)
    image, lower, upper = map(np.asarray, (bars.center, bars.lower, bars.upper))
    return CalibratedImage(image, lower, upper, alpha, calibrated, obs, ())


def default_method(obs: Observation, symmetries: Sequence[Transform] = SYMMETRIES) -> Uncertainty:
    solve, refine = (fixed_steps(default_prior(obs), steps) for steps in (STEPS, DRAW_STEPS))
    return Spread(Bootstrap(solve, DRAWS, symmetries, refine=refine), floor=FLOOR)


def _fastest_form(key: Array, obs: Any) -> tuple[Observation, Simulate | None]:
    """The form of `obs` that is fastest to solve, and how to simulate it."""
    if not getattr(obs, "is_compressible", False):
        return obs, None
    compressed = obs.compress(jax.random.fold_in(key, 1), draws=2 * DRAWS)
    # From the data's side, so that no two images share noise through the bank.
    return compressed, lambda key, truth: obs.simulate(key, truth).anchor(compressed, truth)


def like(estimate: np.ndarray, truths: Any) -> Any:
    """The truths, unless they are all far brighter or all far fainter than the estimate."""
    _require_images(truths)
    level = lambda image: np.sqrt(np.mean(np.abs(image).astype(float) ** 2))
    ratios = np.array([*map(level, truths)]) / level(estimate)
    if ratios.min() > UNLIKE_UNITS or ratios.max() < 1 / UNLIKE_UNITS:
        raise ValueError(
            f"the truths are {np.median(ratios):.3g} times as bright as this image; scale them to "
            "its units"
        )
    return truths


def _require_images(truths: Any) -> None:
    if not isinstance(truths, Sized):
        raise TypeError(f"the truths must be a list or an array, not a {type(truths).__name__}")
    if not len(truths):
        raise ValueError("there are no truths")


def inside(image: Any) -> np.ndarray:
    """The object: what is over a tenth of the 99th percentile, and all that it encloses."""
    size = np.abs(np.asarray(image))
    return ndimage.binary_fill_holes(size > EMPTY * (np.percentile(size, 99) or size.max()))
