"""Test and calibrate what another framework predicted, from plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxuq.calibration.calibrate import BANDS, SOURCE, fit_adjustment
from jaxuq.calibration.calibrated import Adjustment, BandScales, Guarantee
from jaxuq.calibration.cases import Case, Cases
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import pytree, require_positive
from jaxuq.core.results import Draws, Interval


class Predictions(Cases):
    """Estimates with a heuristic `width`, or `samples`, of known `truths`.

    Each argument has the images along its first axis. It may be an array or a list, or anything
    with a length that reads one image when indexed, such as a memory map or an HDF5 dataset.

    Args:
        estimates: By default the mean of the samples.
        width: Half-widths, or a tuple of those below and above. One number serves for all.
        samples: (images, samples, ...).
        noise: A typical error, in the images' units. Bands of brightness need it.
    """

    def __init__(
        self,
        truths: Any,
        estimates: Any = None,
        width: Any = None,
        *,
        samples: Any = None,
        noise: float | None = None,
    ) -> None:
        self.truths, self.parts, self.noise = truths, _parts(estimates, width, samples), noise
        require_positive(noise=noise)
        if not len(truths):
            raise ValueError("there are no truths")
        for name, part in self.parts.items():
            if not _is_number(part) and len(part) != len(truths):
                raise ValueError(f"there are {len(truths)} truths, but {len(part)} of {name}")
        self.shape = np.shape(truths[0])

    def __len__(self) -> int:
        return len(self.truths)

    def _case(self, index: int, _: Any) -> Case:
        truth = np.asarray(self.truths[index])
        parts = {name: p if _is_number(p) else p[index] for name, p in self.parts.items()}
        try:
            _check(self.shape, truths=truth, **parts)
        except ValueError as error:
            raise ValueError(f"image {index}: {error}") from None
        return Case(_result(parts, axis=0), _floats(truth), self.noise)

    def calibrate(
        self,
        rule: Rule | None = None,
        *,
        bands: Sequence[float] = BANDS,
        source: float | None = SOURCE,
        adjustment: type[Adjustment] = BandScales,
        subjects: Any = None,
        weights: Any = None,
    ) -> "Correction":
        """As `jaxuq.calibrate`. Without `noise` all pixels are pooled."""
        groups = (bands, source) if self.noise else ((), None)
        options = *groups, adjustment, subjects, weights, "the calibration images"
        return Correction(*fit_adjustment(AsIntervals(self), rule, *options), self.noise or 1.0)


@pytree
class Correction:
    """Turns new predictions into calibrated intervals. It takes one image, or a stack of them."""

    adjustment: Adjustment
    guarantee: Guarantee
    noise: float

    def __call__(
        self, estimates: Any = None, width: Any = None, *, samples: Any = None
    ) -> Interval:
        axis = -1 - len(self.guarantee.shape)
        bars = as_interval(_result(_parts(estimates, width, samples), axis), axis)
        if bars.center.shape[bars.center.ndim + 1 + axis :] != self.guarantee.shape:
            raise ValueError(
                f"calibrated for images of {self.guarantee.shape}, not {bars.center.shape}"
            )
        return self.adjustment(bars, np.float32(self.noise))  # type: ignore[arg-type]


class AsIntervals(Cases):
    """The same cases, with any draws summarised."""

    def __init__(self, cases: Cases) -> None:
        self.cases, self.shape, self.progress = cases, cases.shape, cases.progress

    def __len__(self) -> int:
        return len(self.cases)

    def _sources(self) -> Any:
        return self.cases._sources()

    def _case(self, index: int, source: Any) -> Case:
        case = self.cases._case(index, source)
        return case._replace(result=as_interval(case.result))


def as_interval(result: Draws | Interval, axis: int = 0) -> Interval:
    """For draws, their rms distance from the centre."""
    if isinstance(result, Interval):
        return result
    errors = np.asarray(result.images, float) - np.expand_dims(result.center, axis)
    width = np.sqrt(np.mean(errors**2, axis=axis)).astype(result.images.dtype)
    return Interval(result.center, width, width, result.status)


def _parts(estimates: Any, width: Any, samples: Any) -> dict[str, Any]:
    if (width is None) == (samples is None) or (estimates is None and samples is None):
        raise ValueError("give estimates and a width, or samples")
    below, above = width if isinstance(width, tuple) else (width, None)
    parts = {"estimates": estimates, "width": below, "above": above, "samples": samples}
    return {name: part for name, part in parts.items() if part is not None}


def _result(parts: dict[str, Any], axis: int) -> Any:
    parts = {name: _floats(part) for name, part in parts.items()}
    if "samples" in parts:
        return Draws(parts.get("estimates", parts["samples"].mean(axis)), parts["samples"])
    widths = parts["width"], parts.get("above", parts["width"])
    below, above = (np.broadcast_to(width, parts["estimates"].shape) for width in widths)
    return Interval(parts["estimates"], below, above)  # type: ignore[arg-type]


def _check(shape: tuple[int, ...], **parts: Any) -> None:
    """A prediction that is not finite is a failure of the method, and counts as a miss."""
    for name, part in parts.items():
        found = np.shape(part)[1:] if name == "samples" else np.shape(part)
        if found != shape and (found or name not in ("width", "above")):
            raise ValueError(f"{name} has shape {np.shape(part)}, but the truths {shape}")
        if np.iscomplexobj(part):
            raise ValueError(f"{name} is complex: give its magnitude, or stack its two parts")
    if not np.isfinite(parts["truths"]).all():
        raise ValueError("the truth holds NaN or infinity")
    if "samples" in parts and len(parts["samples"]) < 2:
        raise ValueError("there must be at least 2 samples")


def _floats(values: Any) -> np.ndarray:
    """Unsigned pixels would wrap around when subtracted."""
    values = np.asarray(values)
    return values.astype(np.result_type(values, np.float32), copy=False)


def _is_number(part: Any) -> bool:
    return getattr(part, "shape", None) == () or isinstance(part, int | float)
