"""The calibrated job for MRI."""

from typing import Any

from jaxuq.medical.job import Slice, calibrated_slice
from jaxuq.mri.files import Scan
from jaxuq.observations.measurements import Measurements
from jaxuq.samplers.transforms import Rotate, Shift

# Only small moves keep the object where the coil maps are known.
SYMMETRIES = (Rotate(4.0), Shift(1))


def image(source: Measurements | Scan, **options: Any) -> Slice:
    """The magnitude image with calibrated bounds, from what `observe` or `read` returns.

    The widths are scaled by conformal risk control, over all pixels and inside the object too.

    Keyword Args:
        alpha: The fraction of pixels that the intervals may miss. The default is 0.1.
        truths: Slices like this one, in the image's units, to calibrate on in place of phantoms.
        subjects: A label for each of those, if several come from one subject.
        method: An Uncertainty. By default the bootstrap of the MAP image under the observation's
            prior, with small rotations and shifts.
        pixel: A pixel's height and width in millimetres, for the files. By default that of a
            `Scan`, or else (1, 1).
        seed: Of all that is random. The default is 0.
        progress: Whether to report progress.
    """
    if isinstance(source, Scan):
        return image(source.observe(), **{"pixel": source.pixel} | options)
    return calibrated_slice(source, SYMMETRIES, **options)
