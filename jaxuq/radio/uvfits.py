"""Stokes I visibilities from UVFITS, the format of AIPS Memo 117."""

import os
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from jaxuq.radio.fits_file import open_fits
from jaxuq.radio.header import Header
from jaxuq.radio.random_groups import RandomGroups
from jaxuq.radio.visibilities import Visibilities

_CODES = {"I": 1, "RR": -1, "LL": -2, "XX": -5, "YY": -6}
_STOKES_I = (("I",), ("RR", "LL"), ("XX", "YY"), ("RR",), ("LL",), ("XX",), ("YY",))  # best first
_J2000, _J2000_DAY = datetime(2000, 1, 1, 12), 2451545.0


class _Source(NamedTuple):
    number: int
    name: str | None
    position: tuple[float, float]  # degrees
    equinox: Any
    frequency_offset: Any = 0.0  # Hz, for each IF


class _Channels(NamedTuple):
    setups: np.ndarray  # the values that a row's FREQSEL may take
    frequency: np.ndarray  # Hz, (setup, IF, channel)
    width: np.ndarray  # likewise


class _Samples(NamedTuple):
    uvw: np.ndarray
    data: np.ndarray
    weight: np.ndarray
    channel_weight: np.ndarray  # the total in each channel, (block, setup * IF * channel)
    tracks: np.ndarray  # baseline, Julian day, u, v, w of each row that gave a sample


def read(path: str | os.PathLike[str], *, field: str | int | None = None) -> Visibilities:
    """Read the Stokes I visibilities of a UVFITS file, which may be gzipped.

    Each channel of each row is one sample, with uvw in wavelengths and signs as stored. Stokes I
    is the mean of the two parallel hands, with weight 4 / (1/w1 + 1/w2); one hand stands in for
    it only when no sample has both. Flagged samples, non-finite samples and autocorrelations are
    dropped. Weights keep the file's scale, which is often not that of an inverse variance.

    Args:
        path: The file. Its suffix does not matter.
        field: The name or number of a source. Needed when the file holds several.

    Raises:
        OSError: The file cannot be opened.
        ValueError: The file cannot be imaged; the message says why.
    """
    with open_fits(Path(path)) as (hdus, stream):
        _check_uvfits(hdus)
        groups = RandomGroups(hdus[0], stream)
        source = _choose(_sources(hdus, groups), field)
        channels = _channels(hdus, groups, source)
        correlations, samples = _stokes_i(groups, source, channels)
        _check_phased(samples.tracks)
        header = _header(groups.header, source, channels, samples, correlations)
    ra, dec = np.radians(source.position).tolist()
    center = (ra % (2 * np.pi), dec)
    return Visibilities(
        samples.uvw, samples.data, samples.weight, phase_center=center, header=header
    )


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
    name, equinox = _text(header.get("OBJECT")), header.get("EQUINOX", header.get("EPOCH"))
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
    return _Source(int(entry["ID. NO."]), _text(entry["SOURCE"]), position, equinox, offset)


def _choose(sources: list[_Source], field: str | int | None) -> _Source:
    # Names come first, since a source may be called "1934". Digits from a command line are text.
    matches = [s for s in sources if field is None or s.name == field]
    matches = matches or [s for s in sources if str(s.number) == str(field)]
    if len(matches) == 1:
        return matches[0]
    listing = ", ".join(f"{s.number} ({s.name or 'unnamed'})" for s in matches or sources)
    if not matches:
        raise ValueError(f"there is no field {field!r}; the fields are {listing}")
    raise ValueError(f"there are several sources; choose a field by number or name: {listing}")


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


def _stokes_i(
    groups: RandomGroups, source: _Source, channels: _Channels
) -> tuple[tuple[str, ...], _Samples]:
    """The samples from the best set of correlations that has any."""
    axis = groups.axes["STOKES"]
    codes = np.rint(axis.value + axis.offsets * axis.step).astype(int).tolist()
    choices = [names for names in _STOKES_I if all(_CODES[name] in codes for name in names)]
    if not choices:
        raise ValueError(f"Stokes I needs I, RR, LL, XX or YY, but the STOKES codes are {codes}")
    for names in choices:
        hands = [codes.index(_CODES[name]) for name in names]
        parts = [
            _samples(parameters, groups.physical(values[..., hands, :]), source, channels)
            for parameters, values in groups.blocks()
        ]
        if any(part.data.size for part in parts):
            return names, _Samples(*map(np.concatenate, zip(*parts, strict=True)))
    raise ValueError("no usable data: every sample is flagged, not finite or an autocorrelation")


def _samples(
    parameters: dict[str, np.ndarray], values: np.ndarray, source: _Source, channels: _Channels
) -> _Samples:
    """What is usable in one block of values on (row, IF, channel, hand, complex)."""
    seconds = np.stack([parameters[name] for name in ("UU", "VV", "WW")], axis=1)
    baseline, is_cross = _baselines(parameters)
    wanted = is_cross & np.isfinite(seconds).all(axis=1)
    wanted &= parameters.get("SOURCE", source.number) == source.number

    values = values.reshape(len(values), -1, *values.shape[3:])
    hands = np.moveaxis(values, (2, 3), (0, 1))  # hand, complex, row, channel of any IF
    weights = hands[:, 2] if hands.shape[1] == 3 else np.ones_like(hands[:, 0])
    keep = np.repeat(wanted[:, None], values.shape[1], axis=1)
    for hand, weight in zip(hands, weights, strict=True):
        keep &= np.isfinite(hand[0]) & np.isfinite(hand[1]) & np.isfinite(weight) & (weight > 0)

    row, channel = np.nonzero(keep)
    if "FREQSEL" in parameters and len(channels.setups) > 1:
        channel = channel + keep.shape[1] * _setup_index(parameters["FREQSEL"], channels)[row]
    uvw = seconds[row] * channels.frequency.reshape(-1, 1)[channel]
    data = sum(hand[0][keep] + 1j * hand[1][keep] for hand in hands) / len(hands)
    weight = len(hands) ** 2 / sum(1 / weight[keep] for weight in weights)
    channel_weight = np.bincount(channel, weight, channels.frequency.size)
    day = parameters.get("DATE", np.zeros(len(seconds)))
    tracks = np.column_stack([baseline, day, seconds])[keep.any(axis=1)]
    return _Samples(uvw, np.asarray(data), np.asarray(weight), channel_weight[None], tracks)


def _baselines(parameters: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's pair of antennas, and whether they are two different ones."""
    if "ANTENNA1" in parameters and "ANTENNA2" in parameters:
        first, second = parameters["ANTENNA1"], parameters["ANTENNA2"]
    elif "BASELINE" in parameters:
        code = np.floor(parameters["BASELINE"])  # the fraction is the subarray
        # Beyond 255 antennas the code is 2048 first + second + 65536.
        first, second = np.where(code > 65535, np.divmod(code - 65536, 2048), np.divmod(code, 256))
    else:
        raise ValueError("there is no BASELINE parameter, nor ANTENNA1 and ANTENNA2")
    return first * 2**20 + second, first != second


def _setup_index(selected: np.ndarray, channels: _Channels) -> np.ndarray:
    matches = selected[:, None] == channels.setups
    if not matches.any(axis=1).all():
        raise ValueError("some rows have a FREQSEL that is not in the FQ table")
    return matches.argmax(axis=1)


def _check_phased(tracks: np.ndarray) -> None:
    """UVFITS has no card for a drift scan, but its baselines stand still as time passes."""
    _, first, baseline = np.unique(tracks[:, 0], return_index=True, return_inverse=True)
    changed = tracks != tracks[first[baseline]]
    if changed[:, 1].any() and not changed[:, 2:].any():
        raise ValueError(
            "the data are unphased: uvw do not change with time; phase them to a fixed direction"
        )


def _header(
    cards: dict[str, Any],
    source: _Source,
    channels: _Channels,
    samples: _Samples,
    correlations: tuple[str, ...],
) -> Header:
    weight = samples.channel_weight.sum(axis=0).reshape(channels.frequency.shape)
    frequency, width = channels.frequency[weight > 0], channels.width[weight > 0]
    if not (np.isfinite(frequency) & (frequency > 0)).all():
        raise ValueError(f"a channel has the frequency {frequency.min():g} Hz")
    system = cards.get("RADESYS") or cards.get("RADECSYS") or cards.get("PHSFRAME")
    frame, equinox = _frame(system, source.equinox)
    return Header(
        frequency=float(np.average(frequency, weights=weight[weight > 0])),
        bandwidth=float(np.max(frequency + width / 2) - np.min(frequency - width / 2)),
        date=_date(str(cards.get("DATE-OBS", "")).strip(), samples.tracks[:, 1].min()),
        source=source.name,
        telescope=_text(cards.get("TELESCOP")),
        frame=frame,
        equinox=equinox,
        correlations=correlations,
    )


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


def _date(card: str, first_day: float) -> str | None:
    """DATE-OBS in ISO 8601 or, if it is unreadable, the time of the first sample."""
    if old := re.fullmatch(r"(\d\d)/(\d\d)/(\d\d)", card):
        # The standard says 19YY, but some programs kept the form after 1999.
        card = f"{19 if int(old[3]) >= 50 else 20}{old[3]}-{old[2]}-{old[1]}"
    with suppress(ValueError):
        start = datetime.fromisoformat(card).replace(tzinfo=None)
        return start.isoformat() if ":" in card else start.date().isoformat()
    with suppress(ValueError, OverflowError):
        return (_J2000 + timedelta(seconds=round((first_day - _J2000_DAY) * 86400))).isoformat()
    return None


def _text(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None
