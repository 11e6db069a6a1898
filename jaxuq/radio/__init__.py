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
from jaxuq.radio.skies import simulate_sky
from jaxuq.radio.sky_image import FILES, SkyImage
from jaxuq.radio.uvfits import read
from jaxuq.radio.visibilities import Visibilities

__all__ = [
    "FILES",
    "Beam",
    "Examples",
    "Header",
    "Layout",
    "Skies",
    "SkyImage",
    "Visibilities",
    "demo",
    "image",
    "matching_skies",
    "meerkat_like",
    "read",
    "read_skies",
    "simulate_sky",
    "sky_mask",
    "tracks",
    "visible",
    "vla_like",
    "vlbi_like",
]
