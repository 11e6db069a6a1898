"""From a scanner's counts to an observation."""

from typing import Any

import numpy as np

from jaxuq.core.checks import require_positive
from jaxuq.core.noise import require_unmasked, weights_of
from jaxuq.core.pytree import is_traced
from jaxuq.ct.axis import find_axis
from jaxuq.ct.fan_beam import FanBeam
from jaxuq.ct.geometry import checked
from jaxuq.ct.parallel_beam import ParallelBeam
from jaxuq.observations.measurements import Measurements
from jaxuq.priors.edges import EdgePrior

MODEL_ERROR = 5e-3  # of the sinogram's rms: no object is made of square pixels


def observe(
    sinogram: Any,
    angles: Any,
    shape: tuple[int, int],
    sigma: Any = None,
    *,
    photons: Any = None,
    axis: Any = None,
    pixel: float | None = None,
    spacing: float = 1.0,
    source: float | None = None,
    detector: float | None = None,
    nonnegative: bool = True,
) -> Measurements:
    """The Measurements of one slice. Lengths are in any one unit, and the image in its inverse.

    Args:
        sinogram: Line integrals, as (angle, detector).
        angles: In radians.
        sigma: The noise's SD, for all samples or each; 0 or infinity leaves one out. By default it
            is estimated from the sinogram.
        photons: In place of `sigma`, the counts behind each sample. The variance goes as their
            inverse, and its scale is estimated, so the detector's gain need not be known.
        axis: The detector's column behind the rotation axis. By default `find_axis` gives it.
        pixel: The size of a pixel. By default that of a detector, as seen at the axis.
        spacing: Between detectors.
        source: For a fan beam, the distance from the source to the axis.
        detector: For a fan beam, the distance from the source to the flat detector.
        nonnegative: Whether the image cannot be negative.
    """
    if np.ndim(sinogram) != 2 or np.ndim(angles) != 1 or len(sinogram) != len(angles):
        raise ValueError(
            f"the sinogram must be (angle, detector), with a row for each of {np.size(angles)} "
            f"angles, not {np.shape(sinogram)}; take one slice, or transpose it"
        )
    if (source is None) != (detector is None):
        raise ValueError("a fan beam needs both distances, source and detector")
    if sigma is not None and photons is not None:
        raise ValueError("give sigma or photons, not both")
    if is_traced(sinogram) and (sigma is None or axis is None):
        raise ValueError("under a JAX transformation nothing is estimated: give sigma and axis")
    require_unmasked(sinogram, photons)
    count = np.shape(sinogram)[1]
    angles = checked(angles, shape, count, axis)["angles"]
    require_positive(spacing=spacing, source=source, detector=detector)
    weight = _relative_weights(sinogram, photons) if sigma is None else weights_of(sigma, sinogram)
    if not is_traced(sinogram, weight):
        sinogram = _mended(np.asarray(sinogram), np.asarray(weight) > 0)
        if nonnegative and -sinogram.min() > sinogram.max() and sinogram.mean() < 0:
            raise ValueError(
                "the sinogram is mostly negative; give -log(counts / flat), or nonnegative=False"
            )
    if sigma is None:
        weight = weight / _variance_factor(sinogram, weight)
    if axis is None:
        live = np.any(weight, axis=1)
        axis = find_axis(sinogram[live], angles[live], fan_step=spacing / (detector or np.inf))
    if pixel is None:
        pixel = spacing if source is None or detector is None else spacing * source / detector
    options = {"pixel": pixel, "spacing": spacing, "axis": axis}
    if source is None or detector is None:
        operator: Any = ParallelBeam(angles, shape, count, **options)
    else:
        operator = FanBeam(angles, shape, count, source=source, detector=detector, **options)
    return Measurements(operator, sinogram, weight, nonnegative=nonnegative, prior=EdgePrior())


def attenuation(counts: Any, flat: Any, dark: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The sinogram -log(counts / flat) and the `photons` for `observe`, both less the dark level.

    `flat` and `dark` are numbers, rows, or stacks of rows to average. Samples that counted nothing
    get 0 photons, which leaves them out.
    """
    counts = np.asarray(counts, float)
    rows = []
    for name, frames in (("flat", flat), ("dark", dark)):
        frames = np.atleast_2d(np.asarray(frames, float))
        if counts.ndim != 2 or frames.ndim != 2 or frames.shape[1] not in (1, counts.shape[1]):
            raise ValueError(
                f"counts {counts.shape} must be (angle, detector), and {name} {frames.shape} must "
                "have as many detectors"
            )
        rows.append(frames.mean(axis=0))
    if not all(np.isfinite(values).all() for values in (counts, *rows)):
        raise ValueError("counts, flat or dark holds NaN or infinity")
    photons, beam = np.broadcast_arrays(counts - rows[1], rows[0] - rows[1])
    if not (is_lit := (photons > 0) & (beam > 0)).any():
        raise ValueError("nothing is above the dark level; are flat and dark swapped?")
    ratio = np.divide(beam, photons, out=np.ones_like(photons), where=is_lit)
    return np.log(ratio), photons * is_lit


def _relative_weights(sinogram: Any, photons: Any) -> np.ndarray:
    if photons is None:
        return np.ones(np.shape(sinogram))
    photons = np.asarray(photons, float)
    if photons.shape != np.shape(sinogram) or not np.all(np.isfinite(photons) & (photons >= 0)):
        raise ValueError("photons must have the sinogram's shape, and be finite and not negative")
    return photons


def _mended(sinogram: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """With samples that are left out interpolated, for the estimates that look at whole views."""
    if np.iscomplexobj(sinogram) or not np.isfinite(sinogram[is_used]).all():
        raise ValueError("the sinogram holds NaN, infinity or complex values; sigma=inf skips them")
    if not sinogram[is_used].any():
        raise ValueError("the sinogram is empty: every sample is zero or left out")
    sinogram, columns = np.where(is_used, sinogram, 0).astype(float), np.arange(is_used.shape[1])
    for view, used in zip(sinogram, is_used, strict=True):
        if used.any() and not used.all():
            view[:] = np.interp(columns, columns[used], view[used])
    return sinogram


def _variance_factor(sinogram: np.ndarray, weight: np.ndarray) -> float:
    """The variance times the weight, from fourth differences along the detector."""
    rough = (np.diff(sinogram, 4, axis=1) * np.sqrt(weight[:, 2:-2] / 70)).ravel()
    rough = np.abs(rough[rough != 0])  # air is often set to zero
    least = MODEL_ERROR**2 * np.mean(weight * sinogram**2)
    return max((np.median(rough) / 0.6745) ** 2 if rough.size else 0, least)
