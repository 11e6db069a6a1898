"""The calibrated job for CT."""

from typing import Any

from jaxuq.medical.job import Slice, calibrated_slice
from jaxuq.observations.measurements import Measurements
from jaxuq.samplers.transforms import Flip, Rotate, Turn

# The gantry's circle is the same after each. Turns also move edges into a wedge that has no views.
SYMMETRIES = (Rotate(8.0), Flip(), Turn())


def image(obs: Measurements, **options: Any) -> Slice:
    """The slice that `observe` describes, with calibrated bounds. See `calibrated_slice`."""
    pixel = float(getattr(getattr(obs, "operator", None), "pixel", 1))
    options.setdefault("pixel", (pixel, pixel))
    return calibrated_slice(obs, SYMMETRIES, **options)
