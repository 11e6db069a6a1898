"""One slice with calibrated error bars."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxuq.calibrated_image import CalibratedImage, random_key, simulations_for
from jaxuq.core.arrays import blurred
from jaxuq.core.protocols import Uncertainty, dirty_image
from jaxuq.job import default_method, inside, like, run
from jaxuq.medical.nifti import write_nifti
from jaxuq.medical.phantoms import phantom
from jaxuq.misfit import RAISED, allowing_for_misfit
from jaxuq.observations.measurements import Measurements

PHASE_BLUR = 2.0  # pixels
PHANTOMS = "random phantoms, made to match this slice's outline and brightness"
RESEARCH = "This is research software, and not for diagnosis."
UNLIKE = (
    "Real objects differ from phantoms; calibrate on slices of your own, as truths, if you can."
)


@dataclasses.dataclass(frozen=True, eq=False)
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

    def truths_for(seen: Any, estimate: np.ndarray) -> Any:
        if truths is not None:
            return like(estimate, truths)
        phantoms = _phantoms(phantom_key, estimate, count)
        return _with_phase(phantoms, seen) if np.dtype(obs.dtype).kind == "c" else phantoms

    found = run(
        (image_key, calibration_key),
        obs,
        default_method(obs, symmetries) if method is None else method,
        truths_for,
        alpha,
        bands=(),
        subjects=subjects,
        population=PHANTOMS if truths is None else "your calibration slices",
        progress=progress,
    )
    notes = RESEARCH, *[UNLIKE] * (truths is None), *[RAISED.format(misfit)] * (misfit > 1)
    return Slice(**vars(dataclasses.replace(found, notes=notes)), pixel=pixel)


def _with_phase(images: list[np.ndarray], obs: Any) -> list[np.ndarray]:
    """That of the data's blurred image, which makes a prior's work as hard as it is for them."""
    phase = np.exp(1j * np.angle(blurred(dirty_image(obs), PHASE_BLUR)))
    return [image * phase for image in images]


def _phantoms(key: Array, estimate: np.ndarray, count: int) -> list[np.ndarray]:
    outline = inside(estimate)
    if not outline.any():
        raise ValueError("the image is empty, so there is no object to calibrate for")
    level = np.mean(np.abs(estimate[outline]))
    made = (np.asarray(phantom(k, estimate.shape, outline)) for k in jax.random.split(key, count))
    return [level / image[outline].mean() * image for image in made]
