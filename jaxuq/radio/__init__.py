"""Radio interferometry: files, arrays, simulated skies, and the job that images them."""

from jaxuq.radio.arrays import Layout, meerkat_like, tracks, visible, vla_like, vlbi_like
from jaxuq.radio.beam import Beam
from jaxuq.radio.coordinates import sky_mask
from jaxuq.radio.demonstration import demo
from jaxuq.radio.examples import Examples, Skies
from jaxuq.radio.fits_skies import read_skies
from jaxuq.radio.header import Header
from jaxuq.radio.job import image
from jaxuq.radio.population import matching_skies
from jaxuq.radio.power_pattern import primary_beam
from jaxuq.radio.reading import info, read, stream
from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.sky_image import FILES, SkyImage
from jaxuq.radio.streams import Stream
from jaxuq.radio.visibilities import Visibilities

__all__ = [
    "FILES",
    "Beam",
    "Examples",
    "Header",
    "Layout",
    "Skies",
    "SkyImage",
    "Stream",
    "Visibilities",
    "demo",
    "image",
    "info",
    "matching_skies",
    "meerkat_like",
    "primary_beam",
    "read",
    "read_skies",
    "simulate_sky",
    "sky_mask",
    "stream",
    "tracks",
    "visible",
    "vla_like",
    "vlbi_like",
]
