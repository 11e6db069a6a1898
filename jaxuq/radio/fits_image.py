"""FITS images with the cards that CASA, CARTA and DS9 expect."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits
from astropy.time import Time

from jaxuq.radio.coordinates import axis_cards, celestial_cards

if TYPE_CHECKING:
    from jaxuq.radio.sky_image import SkyImage

CONTENT = {
    "image": "Model convolved with the beam, plus the residual under natural weights.",
    "lower": "Lower bound on the true sky convolved with the beam.",
    "upper": "Upper bound on the true sky convolved with the beam.",
    "model": "Model of the sky. Detail finer than the beam is not constrained.",
    "residual": "Dirty image of the data minus the model.",
    "dirty": "Dirty image.",
    "samples": "Draws of the sky convolved with the beam, one a plane. They are not calibrated.",
    "psf": "Dirty beam: the dirty image of 1 Jy at the phase centre.",
}


def fits_image(result: SkyImage, name: str) -> fits.PrimaryHDU:
    """One of the result's images, with axes RA, Dec, frequency (if known) or draw, and Stokes."""
    name, is_corrected, _ = name.partition("-pb")
    vis = result.visibilities
    pixels = (result.corrected(name) if is_corrected else getattr(result, name)).astype(np.float32)
    about = vis.header
    spectral = [("FREQ", about.frequency, about.bandwidth or 1, 1, "Hz")] if about.frequency else []
    # CARTA opens four axes at most.
    axes = [*([("SAMPLE", 1, 1, 1, "")] if pixels.ndim == 3 else spectral), ("STOKES", 1, 1, 1, "")]
    cards: dict[str, Any] = {"BTYPE": "Intensity", "BUNIT": "Jy/pixel"}
    if name != "model":
        beam = np.degrees([result.beam.major, result.beam.minor, result.beam.angle]).tolist()
        cards |= {"BUNIT": "Jy/beam", "BMAJ": beam[0], "BMIN": beam[1], "BPA": beam[2]}
    cards |= celestial_cards(vis, pixels.shape, result.cell)
    for number, axis in enumerate(axes, 3):
        cards |= axis_cards(number, *axis)
    cards |= {
        "SPECSYS": "TOPOCENT" if about.frequency else None,
        "RESTFRQ": about.frequency,
        "DATE-OBS": about.date,
        "MJD-OBS": about.date and float(Time(about.date, scale="tai").mjd),
        "OBJECT": _printable(about.source),
        "TELESCOP": _printable(about.telescope),
        "ORIGIN": "jaxuq",
        "METHOD": result.method,
        "NOISE": (result.noise, "[Jy/beam] thermal rms, natural weights"),
    }
    notes = [CONTENT[name], *["Divided by the primary beam."] * bool(is_corrected)]
    if name in ("image", "lower", "upper"):
        cards["RESIDUAL"] = (True, "whether the residual is included")
        cards["COVERAGE"] = (1 - result.alpha, "asked of lower.fits to upper.fits")
        cards["GUARANTD"] = (result.is_guaranteed, "false if unlike the calibration skies")
        cards["DRIFTP"] = (result.drift[-1], "p-value of that") if result.drift else None
        summary = result.summary()
        notes += [summary["guarantee"], summary["not_guaranteed"], *result.warnings]
    if result.fallback:
        notes.append(result.fallback)
    if vis.phase_center is None:
        notes.append("The phase centre was not given, so positions are only relative.")

    hdu = fits.PrimaryHDU(pixels.reshape((1,) * (2 + len(axes) - pixels.ndim) + pixels.shape))
    hdu.header.update({key: value for key, value in cards.items() if value is not None})
    for line in (line for note in notes for line in textwrap.wrap(note, 72)):
        hdu.header.add_comment(line)
    return hdu


def is_ours(path: Path) -> bool:
    try:
        return fits.getheader(path).get("ORIGIN") == "jaxuq"
    except OSError:
        return False


def _printable(text: str | None) -> str | None:
    """FITS holds only printable ASCII."""
    return text and "".join(char if " " <= char <= "~" else "?" for char in text)
