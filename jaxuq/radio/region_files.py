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
# What is saved beside regions, and has no area to measure.
SHAPES = "ann|text|vector|ruler|compass|projection|segment|line|polyline|point|symbol"
DRAWINGS = re.compile(rf"^[ \t#]*(\w+ (?=point))?({SHAPES})\b.*$", re.MULTILINE)
LABELS = re.compile(r'\b(text|label)=(?:\{(.*?)\}|"(.*?)")')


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
    """Those of a DS9 or CRTF file, each named by its label or its number. Drawings are left out."""
    import regions  # slow to import

    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        kind = "crtf" if text.lstrip().startswith("#CRTF") else "ds9"
        text, labels = _for_the_parser(text)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # or it would skip what it cannot read
            warnings.simplefilter("error", AstropyUserWarning)
            found = regions.Regions.parse(text, format=kind)
    except OSError:
        raise
    except Exception as error:  # the parsers raise many kinds
        reason = str(error).replace(", skipping", "")
        raise ValueError(f"{path} is not a region file that can be read: {reason}") from None
    included, excluded = (
        [r for r in found if bool(r.meta.get("include", True)) == side] for side in (True, False)
    )
    if not 0 < len(included) <= MAX_REGIONS:
        raise ValueError(f"{path} must hold 1 to {MAX_REGIONS} regions, not {len(included)}")
    name = lambda region: labels.get(region.meta.get("text") or region.meta.get("label"))
    return [Aperture(name(r) or f"number {n}", [r, *excluded]) for n, r in enumerate(included, 1)]


def _for_the_parser(text: str) -> tuple[str, dict[str, str]]:
    """The same regions without what the `regions` package would misread, and their labels."""
    labels: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        # It would cut a label at a comma, and turn 007 into 7.
        labels[tag := f"L{len(labels)}"] = match[2] or match[3] or ""
        return f'{match[1]}="{tag}"'

    lines = []
    for line in LABELS.sub(stand_in, DRAWINGS.sub("", text)).splitlines():
        if (shape := line.partition(" #")[0]).count("(") != shape.count(")") and line[0] != "#":
            raise ValueError(f"this line is cut short: {line}")
        if re.search(r"\dpix", line):  # CARTA names a frame on these too
            line = re.sub(r"coord=\w+,?", "", line)
        line = re.sub(r"(annulus\([^,]+,[^,]+,)\s*0\.?0*(?=[\"',])", r"\g<1>0.000000001", line)
        # Our images have no LTV cards, so DS9's physical pixels are the image's.
        lines.append(re.sub(r"(?i)^\s*physical\b", "image", line))
    return "\n".join(lines), labels
