"""UVFITS, the format of AIPS Memo 117."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from jaxuq.radio.fits_file import open_fits
from jaxuq.radio.formats import Block, Contents, Field, Window, fits_correlations, text
from jaxuq.radio.random_groups import RandomGroups


class _Source(NamedTuple):
    number: int
    name: str | None
    position: tuple[float, float]  # degrees
    equinox: Any
    frequency_offset: Any = 0.0  # Hz, for each IF

    @property
    def radians(self) -> tuple[float, float]:
        return math.radians(self.position[0]), math.radians(self.position[1])


class _Channels(NamedTuple):
    setups: np.ndarray  # the values that a row's FREQSEL may take
    frequency: np.ndarray  # Hz, (setup, IF, channel)
    width: np.ndarray  # likewise


@contextmanager
def open_uvfits(path: Path) -> Iterator[UVFITS]:
    with open_fits(path) as (hdus, stream):
        _check_uvfits(hdus)
        yield UVFITS(hdus, RandomGroups(hdus[0], stream))


class UVFITS:
    """Its IFs are the windows, counted from 0."""

    def __init__(self, hdus: fits.HDUList, groups: RandomGroups) -> None:
        self.hdus, self.groups, cards = hdus, groups, groups.header
        self.sources = {source.number: source for source in _sources(hdus, groups)}
        system = cards.get("RADESYS") or cards.get("RADECSYS") or cards.get("PHSFRAME")
        stokes = groups.axes["STOKES"]
        frequency = _channels(hdus, groups, next(iter(self.sources.values()))).frequency[0]
        self.contents = Contents(
            "UVFITS",
            cards["GCOUNT"],
            [
                Field(s.number, s.name, s.radians, *_frame(system, s.equinox))
                for s in self.sources.values()
            ],
            [Window(*window) for window in enumerate(frequency)],
            fits_correlations(np.rint(stokes.value + stokes.offsets * stokes.step).astype(int)),
            telescope=text(cards.get("TELESCOP")),
            date=_date(str(cards.get("DATE-OBS", "")).strip()),
        )

    def blocks(self, field: int, windows: Sequence[int], column: Any) -> Iterator[Block]:
        channels = _channels(self.hdus, self.groups, self.sources[field])
        for parameters, values in self.groups.blocks():
            if "SOURCE" in parameters and not (rows := parameters["SOURCE"] == field).all():
                parameters, values = {k: v[rows] for k, v in parameters.items()}, values[rows]
            seconds = np.stack([parameters[name] for name in ("UU", "VV", "WW")], axis=1)
            where = seconds, _antennas(parameters), parameters.get("DATE", np.zeros(len(seconds)))
            setup: Any = 0
            if "FREQSEL" in parameters and len(channels.setups) > 1:
                setup = _setup_index(parameters["FREQSEL"], channels)
            spectrum = channels.frequency[:, windows][setup], channels.width[:, windows][setup]
            hand = functools.partial(self._hand, values, windows)
            yield Block(*where, *spectrum, self.contents.correlations, hand)

    def _hand(self, values: np.ndarray, windows: Any, index: int) -> tuple[np.ndarray, np.ndarray]:
        values = self.groups.physical(values[..., index, :][:, windows])
        weight = values[..., 2] if values.shape[3] == 3 else np.ones(values.shape[:3])
        return np.ascontiguousarray(values[..., :2]).view(complex)[..., 0], weight


def _check_uvfits(hdus: fits.HDUList) -> None:
    if "UV_DATA" in hdus:
        raise ValueError("this is FITS-IDI, not UVFITS; calibrate and export it in AIPS or CASA")
    if "AIPS UV" in hdus:
        raise ValueError("the visibilities are in a FITAB table; export them with AIPS's FITTP")
    if not isinstance(hdus[0], fits.GroupsHDU):
        if any(hdu.is_image and hdu.size for hdu in hdus):
            raise ValueError("this is a FITS image, not UVFITS visibilities")
        raise ValueError("this FITS file holds no visibilities (random groups)")
    if not hdus[0].header["GCOUNT"]:
        raise ValueError("the file is empty: it has a header but no visibilities")


def _sources(hdus: fits.HDUList, groups: RandomGroups) -> list[_Source]:
    """The sources that have rows in the file."""
    header, axes = groups.header, groups.axes
    name, equinox = text(header.get("OBJECT")), header.get("EQUINOX", header.get("EPOCH"))
    numbers = {1}
    if "SOURCE" in groups.parameters:
        numbers = {int(n) for block, _ in groups.blocks() for n in np.unique(block["SOURCE"])}
        if "AIPS SU" in hdus:
            listed = [_listed_source(row, equinox) for row in hdus["AIPS SU"].data]
            if unlisted := numbers - {source.number for source in listed}:
                raise ValueError(f"source {min(unlisted)} has data but is not in the SU table")
            return [source for source in listed if source.number in numbers]
        if len(numbers) > 1 or name == "MULTI":
            raise ValueError("the SU table of source positions is missing; is the file truncated?")
    if "RA" not in axes or "DEC" not in axes:
        raise ValueError("the data are unphased: there is no phase centre (RA and DEC axes)")
    return [_Source(numbers.pop(), name, (axes["RA"].value, axes["DEC"].value), equinox)]


def _listed_source(row: fits.FITS_record, equinox: Any) -> _Source:
    entry = dict(zip(row.array.names, row, strict=True))
    position = (float(entry["RAEPO"]), float(entry["DECEPO"]))
    equinox = entry["EPOCH"] if entry.get("EPOCH", 0) > 0 else equinox
    offset = entry.get("FREQOFF", 0.0)
    return _Source(int(entry["ID. NO."]), text(entry["SOURCE"]), position, equinox, offset)


def _channels(hdus: fits.HDUList, groups: RandomGroups, source: _Source) -> _Channels:
    axis = groups.axes["FREQ"]
    if "AIPS FQ" in hdus:
        table = hdus["AIPS FQ"].data
        setups = np.array(table["FRQSEL"])
        offset, step = (_per_band(table, name, groups.bands) for name in ("IF FREQ", "CH WIDTH"))
        # The table's widths are float32, so prefer the header's where they are the same number.
        same = np.isclose(step, axis.step, rtol=1e-7, atol=0)
        step = np.where(same | (step == 0), axis.step, step)
        if "SIDEBAND" in table.names:
            # Most writers sign the widths; some leave that to SIDEBAND. But CASA may also label
            # rising channels as lower sideband, which shows as a clash with the header's first IF.
            lower = _per_band(table, "SIDEBAND", groups.bands) < 0
            if not (lower[0, 0, 0] and axis.step > 0):
                step = np.where(lower, -abs(step), step)
    elif groups.bands == 1:
        setups, offset, step = np.ones(1), np.zeros((1, 1, 1)), np.full((1, 1, 1), axis.step)
    else:
        raise ValueError(
            f"the FQ table with the frequencies of its {groups.bands} IFs is missing; "
            "is the file truncated?"
        )
    offset = offset + np.reshape(source.frequency_offset, (-1, 1))[: groups.bands]
    frequency = axis.value + offset + axis.offsets * step
    return _Channels(setups, frequency, np.broadcast_to(abs(step), frequency.shape))


def _per_band(table: fits.FITS_rec, name: str, bands: int) -> np.ndarray:
    column = np.array(table[name], np.float64).reshape(len(table), -1, 1)
    if column.shape[1] != bands:
        raise ValueError(f"the data have {bands} IFs but the FQ table has {column.shape[1]}")
    return column


def _antennas(parameters: dict[str, np.ndarray]) -> np.ndarray:
    if "ANTENNA1" in parameters and "ANTENNA2" in parameters:
        first, second = parameters["ANTENNA1"], parameters["ANTENNA2"]
    elif "BASELINE" in parameters:
        code = np.floor(parameters["BASELINE"])  # the fraction is the subarray
        # Beyond 255 antennas the code is 2048 first + second + 65536.
        first, second = np.where(code > 65535, np.divmod(code - 65536, 2048), np.divmod(code, 256))
    else:
        raise ValueError("there is no BASELINE parameter, nor ANTENNA1 and ANTENNA2")
    return np.stack([first, second], axis=1)


def _setup_index(selected: np.ndarray, channels: _Channels) -> np.ndarray:
    matches = selected[:, None] == channels.setups
    if not matches.any(axis=1).all():
        raise ValueError("some rows have a FREQSEL that is not in the FQ table")
    return matches.argmax(axis=1)


def _frame(system: str | None, equinox: Any) -> tuple[str, float | None]:
    """The frame and its equinox, with the defaults of the FITS standard."""
    digits = re.search(r"\d{4}(\.\d*)?", str(equinox or system))  # 2000.0, 'J2000' or 'B1950'
    year = float(digits[0]) if digits else None
    system = str(system or "").strip().upper()
    if system == "ICRS":
        return system, None
    if system[:3] in ("FK4", "FK5"):
        return system[:3], year or (1950.0 if system[:3] == "FK4" else 2000.0)
    if system not in ("", "J2000", "B1950"):
        raise ValueError(f"the phase centre is in the {system} frame, not ICRS, FK5 or FK4")
    if year is None:
        return "ICRS", None
    return "FK4" if year < 1984 else "FK5", year


def _date(card: str) -> str | None:
    """DATE-OBS in ISO 8601, if it can be read."""
    if old := re.fullmatch(r"(\d\d)/(\d\d)/(\d\d)", card):
        # The standard says 19YY, but some programs kept the form after 1999.
        card = f"{19 if int(old[3]) >= 50 else 20}{old[3]}-{old[2]}-{old[1]}"
    with suppress(ValueError):
        start = datetime.fromisoformat(card).replace(tzinfo=None)
        return start.isoformat() if ":" in card else start.date().isoformat()
    return None
