"""Test and calibrate what another framework predicted, from plain arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxuq.calibration.calibrate import BANDS, SOURCE, fit_adjustment
from jaxuq.calibration.calibrated import Adjustment, BandScales, Guarantee
from jaxuq.calibration.cases import Case, Cases
from jaxuq.core.checks import require_positive
from jaxuq.core.protocols import Rule
from jaxuq.core.pytree import pytree
from jaxuq.core.results import Draws, Interval
from jaxuq.core.status import Status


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
        _require_lengths(self.parts, len(truths), "truths")
        first = _floats(truths[0])
        self.shape, self.is_double = first.shape, first.dtype == np.float64

    def __len__(self) -> int:
        return len(self.truths)

    def _case(self, index: int, _: Any) -> Case:
        truth = np.asarray(self.truths[index])
        parts = _pick(self.parts, index)
        try:
            _check(self.shape, truths=truth, **parts)
        except ValueError as error:
            raise ValueError(f"image {index}: {error}") from None
        return Case(_result(parts), _floats(truth), self.noise)

    def calibrate(
        self,
        rule: Rule | None = None,
        *,
        bands: Sequence[float] = BANDS,
        source: float | None = SOURCE,
        adjustment: type[Adjustment] = BandScales,
        subjects: Any = None,
        weights: Any = None,
    ) -> Correction:
        """As `jaxuq.calibrate`. Without `noise` all pixels are pooled."""
        if self.noise is None and bands is not BANDS and len(bands):
            raise ValueError("bands are in units of the noise: give Predictions a noise")
        groups = (bands, source) if self.noise else ((), None)
        options = *groups, adjustment, subjects, weights, "the calibration images"
        with jax.enable_x64(True):
            found, guarantee = jax.device_get(fit_adjustment(AsIntervals(self), rule, *options))
        return Correction(found, guarantee, self.noise or 1.0)


@pytree
class Correction:
    """Turns new predictions into calibrated intervals. It takes one image, or a stack of them."""

    adjustment: Adjustment
    guarantee: Guarantee
    noise: float

    def __call__(
        self, estimates: Any = None, width: Any = None, *, samples: Any = None
    ) -> Interval:
        shape, parts = self.guarantee.shape, _parts(estimates, width, samples)
        found = np.shape(samples)[1:] if estimates is None else np.shape(estimates)
        if found[len(found) - len(shape) :] != shape:
            raise ValueError(f"calibrated for images of {shape}, not {found}")
        if len(found) > len(shape):
            count = len(samples if estimates is None else estimates)
            _require_lengths(parts, count, "images")
            each = [self._one(_pick(parts, index)) for index in range(count)]
            return jax.tree.map(lambda *leaves: np.stack(leaves), *each)
        return self._one(parts)

    def _one(self, parts: dict[str, Any]) -> Interval:
        _check(self.guarantee.shape, **parts)
        with jax.enable_x64(True):
            return jax.device_get(_corrected(self, as_interval(_result(parts))))


@jax.jit
def _corrected(correction: Correction, bars: Interval) -> Interval:
    found = correction.adjustment(bars, jnp.asarray(correction.noise))
    below, above = (width.astype(bars.center.dtype) for width in (found.below, found.above))
    return Interval(bars.center, below, above, Status.of(bars.center))


class AsIntervals(Cases):
    """The same cases, with any draws summarised."""

    def __init__(self, cases: Cases) -> None:
        self.cases, self.shape, self.progress = cases, cases.shape, cases.progress
        self.is_double = cases.is_double

    def __len__(self) -> int:
        return len(self.cases)

    def _sources(self) -> Any:
        return self.cases._sources()

    def _case(self, index: int, source: Any) -> Case:
        case = self.cases._case(index, source)
        return case._replace(result=as_interval(case.result))


def as_interval(result: Draws | Interval) -> Interval:
    """For draws, their rms distance from the centre."""
    if isinstance(result, Interval):
        return result
    errors = np.asarray(result.images, float) - np.asarray(result.center)
    width = np.sqrt(np.mean(errors**2, axis=0)).astype(result.images.dtype)
    return Interval(result.center, width, width, result.status)


def _require_lengths(parts: dict[str, Any], count: int, what: str) -> None:
    for name, part in parts.items():
        if not _is_number(part) and len(part) != count:
            raise ValueError(f"there are {count} {what}, but {len(part)} of {name}")


def _pick(parts: dict[str, Any], index: int) -> dict[str, Any]:
    return {name: part if _is_number(part) else part[index] for name, part in parts.items()}


def _parts(estimates: Any, width: Any, samples: Any) -> dict[str, Any]:
    if (width is None) == (samples is None) or (estimates is None and samples is None):
        raise ValueError("give estimates and a width, or samples")
    below, above = width if isinstance(width, tuple) else (width, None)
    parts = {"estimates": estimates, "width": below, "above": above, "samples": samples}
    return {name: part for name, part in parts.items() if part is not None}


def _result(parts: dict[str, Any]) -> Any:
    parts = {name: _floats(part) for name, part in parts.items()}
    if "samples" in parts:
        samples = parts["samples"]
        return Draws(parts["estimates"] if "estimates" in parts else samples.mean(axis=0), samples)
    widths = parts["width"], parts.get("above", parts["width"])
    center = parts["estimates"]
    below, above = (np.broadcast_to(np.asarray(w, center.dtype), center.shape) for w in widths)
    return Interval(center, below, above)  # type: ignore[arg-type]


def _check(shape: tuple[int, ...], **parts: Any) -> None:
    """A prediction that is not finite is a failure of the method, and counts as a miss."""
    for name, part in parts.items():
        found = np.shape(part)[1:] if name == "samples" else np.shape(part)
        if found != shape and (found or name not in ("width", "above")):
            raise ValueError(f"{name} has shape {np.shape(part)}, but the images {shape}")
        if np.iscomplexobj(part):
            raise ValueError(f"{name} is complex: give its magnitude, or stack its two parts")
        if name in ("width", "above") and np.min(part) < 0:
            raise ValueError("a width is negative")
    if not np.isfinite(parts.get("truths", 0)).all():
        raise ValueError("the truth holds NaN or infinity")
    if "samples" in parts and len(parts["samples"]) < 2:
        raise ValueError("there must be at least 2 samples")


def _floats(values: Any) -> np.ndarray:
    """Unsigned pixels would wrap around when subtracted."""
    values = np.asarray(values)
    return values.astype(np.result_type(values, np.float32), copy=False)


def _is_number(part: Any) -> bool:
    return getattr(part, "shape", None) == () or isinstance(part, int | float)
