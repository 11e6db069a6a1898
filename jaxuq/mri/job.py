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

    The options are those of `calibrated_slice`.
    """
    if isinstance(source, Scan):
        return image(source.observe(), **{"pixel": source.pixel} | options)
    return calibrated_slice(source, SYMMETRIES, **options)
