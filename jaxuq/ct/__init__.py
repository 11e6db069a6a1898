"""X-ray tomography of one slice. This is research software, and not for diagnosis."""

from jaxuq.ct.axis import find_axis
from jaxuq.ct.back_projection import fbp
from jaxuq.ct.fan_beam import FanBeam
from jaxuq.ct.job import SYMMETRIES, image
from jaxuq.ct.parallel_beam import ParallelBeam
from jaxuq.ct.sinograms import attenuation, observe
from jaxuq.job import inside
from jaxuq.medical.phantoms import phantom

__all__ = [
    "SYMMETRIES",
    "FanBeam",
    "ParallelBeam",
    "attenuation",
    "fbp",
    "find_axis",
    "image",
    "inside",
    "observe",
    "phantom",
]
