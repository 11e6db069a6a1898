"""The calibrated job for CT."""

from typing import Any

from jaxuq.medical.job import Slice, calibrated_slice
from jaxuq.observations.measurements import Measurements
from jaxuq.samplers.transforms import Flip, Rotate, Turn

# The gantry's circle is the same after each. Turns also move edges into a wedge that has no views.
SYMMETRIES = (Rotate(8.0), Flip(), Turn())


def image(obs: Measurements, **options: Any) -> Slice:
    """The slice that `observe` describes, with calibrated bounds.

    The widths are scaled by conformal risk control, over all pixels and inside the object too.

    Keyword Args:
        alpha: The fraction of pixels that the intervals may miss. The default is 0.1.
        truths: Slices like this one, in the image's units, to calibrate on in place of phantoms.
        subjects: A label for each of those, if several come from one subject.
        method: An Uncertainty. By default the bootstrap of the MAP image under the observation's
            prior, with small rotations, flips and quarter turns.
        pixel: A pixel's height and width in millimetres, for the files. By default the beam's,
            whose lengths are then taken as millimetres.
        seed: Of all that is random. The default is 0.
        progress: Whether to report progress.
    """
    pixel = float(getattr(getattr(obs, "operator", None), "pixel", 1))
    options.setdefault("pixel", (pixel, pixel))
    return calibrated_slice(obs, SYMMETRIES, **options)
