"""The random groups of a UVFITS file, read a block at a time.

Astropy's own view of them holds the whole file and may scale parameters in float32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits

from jaxuq.radio.fits_file import cards

BLOCK_BYTES = 2**22
_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_ORDER = ("IF", "FREQ", "STOKES", "COMPLEX")


@dataclass(frozen=True)
class Axis:
    number: int
    size: int
    value: float
    step: float
    pixel: float

    @property
    def offsets(self) -> np.ndarray:
        """Each element's distance from the reference pixel, in pixels."""
        return np.arange(1, self.size + 1) - self.pixel


class RandomGroups:
    """One row for each baseline and time: named parameters, and an array with named axes."""

    def __init__(self, hdu: fits.GroupsHDU, stream: Any) -> None:
        self.header = cards(hdu.header)
        self.axes = _axes(self.header)
        self.parameters = _parameters(self.header)
        self._stream, self._start = stream, hdu.fileinfo()["datLoc"]

    @property
    def bands(self) -> int:
        """The number of IFs."""
        return self.axes["IF"].size if "IF" in self.axes else 1

    def blocks(self) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        """Yield float64 parameters, and values as stored on (row, IF, FREQ, STOKES, COMPLEX)."""
        header, count = self.header, self.header["PCOUNT"]
        shape = [header[f"NAXIS{n}"] for n in range(header["NAXIS"], 1, -1)]
        row = np.dtype((_TYPES[header["BITPIX"]], (count + math.prod(shape),)))
        named = [self.axes[name] for name in _ORDER if name in self.axes]
        source = [header["NAXIS"] + 1 - axis.number for axis in named]
        final_shape = (-1, self.bands, *(self.axes[name].size for name in _ORDER[1:]))
        step = max(1, BLOCK_BYTES // row.itemsize)
        self._stream.seek(self._start)
        for first in range(0, header["GCOUNT"], step):
            size = min(step, header["GCOUNT"] - first) * row.itemsize
            rows = np.frombuffer(self._stream.read(size), row)
            values = rows[:, count:].reshape(-1, *shape)
            values = np.moveaxis(values, source, range(-len(source), 0)).reshape(final_shape)
            yield {name: self._parameter(rows, name) for name in self.parameters}, values

    def physical(self, values: np.ndarray) -> np.ndarray:
        """Stored values in float64, with the file's scaling applied."""
        scaled = values.astype(np.float64, order="C")
        if values.dtype.kind != "f" and "BLANK" in self.header:
            scaled[values == self.header["BLANK"]] = np.nan
        scaled *= self.header.get("BSCALE", 1.0)
        scaled += self.header.get("BZERO", 0.0)
        return scaled

    def _parameter(self, rows: np.ndarray, name: str) -> np.ndarray:
        # A name that is repeated is a sum: that is how float32 files keep their precision.
        total = np.zeros(len(rows))
        for n in self.parameters[name]:
            total += rows[:, n - 1].astype(np.float64) * self.header.get(f"PSCAL{n}", 1.0)
            total += self.header.get(f"PZERO{n}", 0.0)
        return total


def _axes(header: dict[str, Any]) -> dict[str, Axis]:
    axes: dict[str, Axis] = {}
    for n in range(2, header["NAXIS"] + 1):
        name, size = _stem(header.get(f"CTYPE{n}", "")), header[f"NAXIS{n}"]
        if name in ("", "BAND") and size > 1:
            name = "IF"
        if size < 1 or (size > 1 and (name not in _ORDER or name in axes)):
            raise ValueError(f"axis {n} ({name or 'unlabelled'}) of length {size} is not supported")
        if name == "FREQ" and f"CRVAL{n}" not in header:
            raise ValueError(f"the FREQ axis has no frequency (CRVAL{n})")
        value, step, pixel = (
            float(header.get(f"{key}{n}", default))
            for key, default in (("CRVAL", 0), ("CDELT", 1), ("CRPIX", 1))
        )
        axes.setdefault(name, Axis(n, size, value, step, pixel))
    for name in _ORDER[1:]:
        if name not in axes:
            raise ValueError(f"there is no {name} axis, so this is not UVFITS")
    if axes["COMPLEX"].size not in (2, 3):
        raise ValueError(f"the COMPLEX axis has length {axes['COMPLEX'].size}, not 2 or 3")
    return axes


def _parameters(header: dict[str, Any]) -> dict[str, list[int]]:
    numbers: dict[str, list[int]] = {}
    for n in range(1, header["PCOUNT"] + 1):
        label = str(header.get(f"PTYPE{n}", ""))
        if label.endswith("NCP"):
            raise ValueError(f"{label} is in the NCP projection; only SIN is supported")
        numbers.setdefault(_stem(label), []).append(n)
    for name in ("UU", "VV", "WW"):
        if name not in numbers:
            raise ValueError(f"there is no {name} parameter, so this is not UVFITS")
    return numbers


def _stem(label: str) -> str:
    """UU for UU, UU-- and UU---SIN; DATE for _DATE."""
    return str(label).upper().split("-")[0].strip(" _")
