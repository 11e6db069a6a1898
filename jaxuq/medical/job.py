"""One slice with calibrated error bars."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxuq.calibrated_image import CalibratedImage, random_key, simulations_for
from jaxuq.calibration.calibrate import calibrate
from jaxuq.calibration.rules import CRC
from jaxuq.core.arrays import filter_image, frequencies
from jaxuq.core.protocols import Uncertainty, dirty_image
from jaxuq.defaults import default_prior
from jaxuq.intervals.summaries import Spread
from jaxuq.medical.misfit import allowing_for_misfit
from jaxuq.medical.nifti import write_nifti
from jaxuq.medical.phantoms import inside, phantom
from jaxuq.observations.measurements import Measurements
from jaxuq.reconstructors.map import MAP
from jaxuq.samplers.bootstrap import Bootstrap

STEPS, DRAWS, DRAW_STEPS = 100, 8, 15
PHASE_BLUR = 2.0  # pixels
UNLIKE_UNITS = 5.0
FLOOR = 0.5  # under the raw widths, times the noise
PHANTOMS = "random phantoms, made to match this slice's outline and brightness"
RESEARCH = "This is research software, and not for diagnosis."
UNLIKE = (
    "Real objects differ from phantoms; calibrate on slices of your own, as truths, if you can."
)
MISFIT = "The data's misfit is {:.3g} times the noise's variance, which was raised to match."


@dataclass(frozen=True, eq=False)
class Slice(CalibratedImage):
    """A complex image is given as its magnitude. `write` makes NIfTI files."""

    pixel: tuple[float, float]  # along the rows' and the columns' axis, in millimetres

    def _writers(self) -> dict[str, Callable[[Path], Any]]:
        return {
            f"{name}.nii.gz": functools.partial(
                write_nifti, image=getattr(self, name), pixel=self.pixel
            )
            for name in ("image", "lower", "upper")
        }


def calibrated_slice(
    obs: Measurements,
    symmetries: Sequence[Any],
    *,
    alpha: float = 0.1,
    truths: Any = None,
    subjects: Any = None,
    method: Uncertainty | None = None,
    pixel: tuple[float, float] = (1.0, 1.0),
    seed: int = 0,
    progress: bool = False,
) -> Slice:
    """Reconstruct, and scale the widths by conformal risk control, inside the object too.

    Args:
        alpha: The fraction of pixels that the intervals may miss.
        truths: Slices like this one, in the image's units, to calibrate on in place of phantoms.
        subjects: A label for each of those, if several come from one subject.
        method: By default the bootstrap of the MAP image under the observation's prior.
        pixel: Its size in millimetres, for the files.
    """
    if not isinstance(obs, Measurements):
        raise TypeError(f"give the result of observe, not a {type(obs).__name__}")
    if truths is None and subjects is not None:
        raise ValueError("subjects label your truths, and there are none")
    count = simulations_for(alpha)
    image_key, phantom_key, calibration_key = jax.random.split(random_key(seed), 3)
    obs, misfit = allowing_for_misfit(obs)
    seen: Any = obs
    simulate = None
    if obs.is_compressible:
        seen = compressed = obs.compress(jax.random.fold_in(image_key, 1), draws=2 * DRAWS)
        # From the data's side, so that no two images share noise through the bank.
        simulate = lambda key, truth: obs.simulate(key, truth).anchor(compressed, truth)
    if method is None:
        solver = lambda steps: MAP(default_prior(obs), tolerance=0, max_steps=steps)
        sampler = Bootstrap(solver(STEPS), DRAWS, symmetries, refine=solver(DRAW_STEPS))
        method = Spread(sampler, floor=FLOOR)
    raw = method(image_key, seen)
    raw.status.check()
    if truths is None:
        population = _phantoms(phantom_key, np.asarray(raw.center), count)
        population = (
            _with_phase(population, seen)
            if np.issubdtype(obs.dtype, np.complexfloating)
            else population
        )
    else:
        _require_like(population := truths, np.asarray(raw.center))
    calibrated = calibrate(
        calibration_key,
        method,
        seen,
        population,
        CRC(alpha),
        bands=(),
        source=None,
        inside=inside,
        subjects=subjects,
        simulate=simulate,
        population=PHANTOMS if truths is None else "your calibration slices",
        progress=progress,
    )
    bars = calibrated.adjustment(raw, obs.noise)
    image, lower, upper = map(np.asarray, (bars.center, bars.lower, bars.upper))
    notes = RESEARCH, *[UNLIKE] * (truths is None), *[MISFIT.format(misfit)] * (misfit > 1)
    return Slice(image, lower, upper, alpha, calibrated, obs, notes, pixel)


def _with_phase(images: list[np.ndarray], obs: Any) -> list[np.ndarray]:
    """That of the data's blurred image, which makes a prior's work as hard as it is for them."""
    blur = jnp.exp(-2 * (np.pi * PHASE_BLUR) ** 2 * sum(f**2 for f in frequencies(obs.shape)))
    phase = np.exp(1j * np.angle(filter_image(dirty_image(obs), blur)))
    return [image * phase for image in images]


def _require_like(truths: Any, estimate: np.ndarray) -> None:
    if not len(truths):
        raise ValueError("there are no truths")
    level = lambda image: np.percentile(np.abs(image), 99)
    ratio = np.median([*map(level, truths)]) / level(estimate)
    if not 1 / UNLIKE_UNITS < ratio < UNLIKE_UNITS:
        raise ValueError(
            f"the truths are {ratio:.3g} times as bright as this slice; scale them to its units"
        )


def _phantoms(key: Array, estimate: np.ndarray, count: int) -> list[np.ndarray]:
    outline = inside(estimate)
    if not outline.any():
        raise ValueError("the image is empty, so there is no object to calibrate for")
    level = np.mean(np.abs(estimate[outline]))
    made = (np.asarray(phantom(k, estimate.shape, outline)) for k in jax.random.split(key, count))
    return [level / image[outline].mean() * image for image in made]
