"""Apertures from the region files of DS9 and CARTA."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.utils.exceptions import AstropyUserWarning

from jaxuq.radio.coordinates import in_pixels, sky_mask
from jaxuq.radio.visibilities import Visibilities

MAX_REGIONS = 1000
# What DS9 saves beside regions, and has no area.
DRAWINGS = re.compile(r"^\s*#\s*(vector|ruler|compass|projection|segment)\(.*$", re.MULTILINE)


class Aperture(NamedTuple):
    name: str
    parts: list[Any]  # a region, and then every excluded one

    def mask(self, vis: Visibilities, shape: tuple[int, ...], cell: float) -> np.ndarray:
        try:
            mask = sky_mask(self.parts, vis, shape, cell)
            left, right, bottom, top = in_pixels(
                self.parts[0], vis, shape, cell
            ).bounding_box.extent
            if min(left, bottom) < -1.5 or right > shape[1] + 0.5 or top > shape[0] + 0.5:
                raise ValueError("it reaches off the image, which would lose some of its flux")
        except ValueError as error:
            raise ValueError(f"region {self.name!r}: {error}") from None
        return mask


def read_apertures(path: Any) -> list[Aperture]:
    """Those of a DS9 or CRTF file, each named by its label or its number. Captions are left out."""
    import regions  # slow to import

    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        kind = "crtf" if text.lstrip().startswith("#CRTF") else "ds9"
        # Our images have no LTV cards, so DS9's physical pixels are the image's.
        text = re.sub(r"(?mi)^\s*physical\b", "image", DRAWINGS.sub("", text))
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # or it would skip what it cannot read
            warnings.simplefilter("error", AstropyUserWarning)
            found = regions.Regions.parse(text, format=kind)
    except OSError:
        raise
    except Exception as error:  # the parsers raise many kinds
        reason = str(error).replace(", skipping", "")
        raise ValueError(f"{path} is not a region file that can be read: {reason}") from None
    found = [r for r in found if not isinstance(r, regions.TextSkyRegion | regions.TextPixelRegion)]
    included, excluded = (
        [r for r in found if bool(r.meta.get("include", True)) == side] for side in (True, False)
    )
    if not 0 < len(included) <= MAX_REGIONS:
        raise ValueError(f"{path} must hold 1 to {MAX_REGIONS} regions, not {len(included)}")
    name = lambda n, region: region.meta.get("text") or region.meta.get("label") or f"number {n}"
    return [Aperture(name(n, r), [r, *excluded]) for n, r in enumerate(included, 1)]
