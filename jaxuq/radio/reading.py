"""Stokes I visibilities from one or several files, whole or in chunks. None is ever written to."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from jaxuq.radio.formats import Contents, Field, File
from jaxuq.radio.header import Header
from jaxuq.radio.measurement_set import open_measurement_set
from jaxuq.radio.noise import MIN_SAMPLES, neighbour_variance
from jaxuq.radio.stokes import CHOICES, Usable, require_phased, usable
from jaxuq.radio.streams import Stream, joined
from jaxuq.radio.uvfits import open_uvfits
from jaxuq.radio.uvh5 import open_uvh5
from jaxuq.radio.visibilities import Visibilities

IN_MEMORY = 12_000_000  # samples that the job reads whole
UNLIKE = 4.0  # a factor between scales of weights that the sky is unlikely to cause
SAME_PLACE = 1e-10  # radians
MOST_TRACKS = 500_000  # rows that are looked at for a drift scan
J2000, J2000_DAY = datetime(2000, 1, 1, 12), 2451545.0


def info(path: str | os.PathLike[str]) -> Contents:
    """The fields, spectral windows, correlations and columns of a file."""
    with _open(Path(path)) as file:
        return file.contents


def read(path: Any, **selection: Any) -> Visibilities:
    """Read UVFITS files, which may be gzipped, Measurement Sets or UVH5. Suffixes do not matter.

    Each channel of each row is one sample, with uvw in wavelengths and signs as stored. Stokes I
    is the mean of the two parallel hands, with weight 4 / (1/w1 + 1/w2); one hand stands in for
    it only when no sample has both. Flagged samples, non-finite samples and autocorrelations are
    dropped. Weights keep the file's scale, which is often not that of an inverse variance, but
    a file whose scale is far from the first's is brought to it.

    Args:
        path: One, or several with the same phase centre.
        field: The name or number of a source. Needed when a file holds several.
        windows: Numbers of spectral windows, as a list or as text such as "0,2". By default all.
        channels: Those to take of each window: a slice, or text such as "4:60", without the last.
        column: Of a Measurement Set. By default CORRECTED_DATA, or else DATA.

    Raises:
        OSError: A file cannot be opened.
        ValueError: A file cannot be imaged; the message says why.
    """
    parts = _Parts(path, **selection)
    return parts.labelled(joined([*parts()]))


def stream(path: Any, **selection: Any) -> Stream:
    """The same as a `Stream`, which reads them again in chunks for each pass."""
    parts = _Parts(path, **selection)
    return parts.labelled(Stream(parts))


def read_or_stream(paths: Any, **selection: Any) -> Visibilities | Stream:
    """Whole if they are few enough."""
    parts, kept, count = _Parts(paths, **selection), [], 0
    for part in parts():
        kept.append(part)
        if (count := count + part.count) > IN_MEMORY:
            kept.clear()
            return parts.labelled(Stream(parts))
    return parts.labelled(joined(kept))


class _Parts:
    """Each call yields all the samples, block by block. Then it knows their header."""

    def __init__(
        self,
        paths: Any,
        *,
        field: str | int | None = None,
        windows: Any = None,
        channels: Any = None,
        column: str | None = None,
    ) -> None:
        self.paths = [*map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)]
        if not self.paths or len({path.resolve() for path in self.paths}) < len(self.paths):
            raise ValueError("give at least one file, and each only once")
        self.field, self.column = field, column
        self.windows, self.channels = _numbers(windows), _span(channels)
        self.variances: dict[int, float] = {}

    def __call__(self) -> Iterator[Visibilities]:
        self.header, self.moments = Header(), np.zeros(2)
        self.center: Any = None
        self.edges: list[float] = []
        for index, path in enumerate(self.paths):
            with _open(path) as file:
                for part in self._usable(file):
                    uvw, data, weight, antennas, frequency = part.samples
                    weight = weight * self._weight_factor(index, part)
                    self.edges = [min([*self.edges, *part.band]), max([*self.edges, *part.band])]
                    self.moments += np.sum(weight * frequency), weight.sum()
                    # Each file's antennas have errors of their own.
                    known = {"antennas": antennas + index * 2**16, "frequency": frequency}
                    yield Visibilities(uvw, data, weight, self.center, **known)

    def labelled(self, source: Any) -> Any:
        spectrum: dict[str, Any] = {
            "frequency": float(np.divide(*self.moments)),
            "bandwidth": float(np.ptp(self.edges)),
        }
        return source.with_header(
            dataclasses.replace(
                self.header,
                weight_factors=tuple(map(self._weight_factor, self.variances)),
                **spectrum,
            )
        )

    def _weight_factor(self, index: int, part: Usable | None = None) -> float:
        if index not in self.variances and part and len(self.paths) > 1:
            is_enough = len(part.samples.data) >= MIN_SAMPLES
            self.variances[index] = neighbour_variance(*part.samples[:3]) if is_enough else 0
        first, own = self.variances.get(0), self.variances.get(index)
        return first / own if first and own and not 1 / UNLIKE < first / own < UNLIKE else 1

    def _usable(self, file: File) -> Iterator[Usable]:
        contents = file.contents
        field, windows, column = self._chosen(contents)
        if not any(set(names) <= set(contents.correlations) for c in CHOICES for names in c):
            raise ValueError(
                f"Stokes I needs I, RR, LL, XX or YY, but the STOKES are {contents.correlations}"
            )
        for choice in CHOICES:
            if not any(set(names) <= set(contents.correlations) for names in choice):
                continue
            blocks = file.blocks(field.number, windows, column)
            parts = filter(None, (usable(block, choice, self.channels) for block in blocks))
            if first := next(parts, None):
                break
        else:
            raise ValueError(
                "no usable data: every sample is flagged, not finite or an autocorrelation"
            )
        self._note(contents, field, column, first)
        tracks = first.tracks[:0]
        for part in itertools.chain([first], parts):
            if len(tracks) < MOST_TRACKS:
                tracks = np.concatenate([tracks, part.tracks])
            yield part
        require_phased(tracks)

    def _chosen(self, contents: Contents) -> tuple[Field, list[int], str | None]:
        field, numbers = _choose(contents.fields, self.field), [w.number for w in contents.windows]
        if field.position is None:
            raise ValueError(
                "the data are unphased, or their phase centre is not fixed in ICRS, FK5 or FK4; "
                "phase them to such a direction"
            )
        if not set(windows := self.windows or numbers) <= set(numbers):
            raise ValueError(f"the windows with data are {numbers}, not {windows}")
        most = max(len(w.frequency) for w in contents.windows if w.number in windows)
        if (self.channels.start or 0) >= most or (self.channels.stop or 0) > most:
            raise ValueError(f"there are only {most} channels, counted from 0")
        column = self.column or next(iter(contents.columns), None)
        if (column or contents.format == "Measurement Set") and column not in contents.columns:
            raise ValueError(
                f"there is no column {column or 'of data'}; it has {[*contents.columns]}"
            )
        return field, windows, column

    def _note(self, contents: Contents, field: Field, column: Any, first: Usable) -> None:
        ra, dec = map(float, field.position or ())
        if self.center is None:
            self.center = ra % (2 * math.pi), dec
            date = contents.date or _date(first.tracks[:, 2].min())
            about = field.name, contents.telescope, field.frame, field.equinox, first.correlations
            self.header = Header(None, None, date, *about, column)
        if column and self.header.column and column != self.header.column:
            raise ValueError(
                f"it would give {column}, and {self.paths[0]} {self.header.column}; name one column"
            )
        east = math.remainder(ra - self.center[0], 2 * math.pi) * math.cos(dec)
        if math.hypot(east, dec - self.center[1]) > SAME_PLACE:
            raise ValueError(
                f"its phase centre differs from that of {self.paths[0]}; mosaics are not made"
            )


def _open(path: Path) -> AbstractContextManager[File]:
    if (path / "table.dat").is_file():
        return open_measurement_set(path)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) == b"\x89HDF":
                return open_uvh5(path)
    return open_uvfits(path)


def _choose(fields: Sequence[Field], field: str | int | None) -> Field:
    # Names come first, since a source may be called "1934". Digits from a command line are text.
    matches = [f for f in fields if field is None or f.name == field]
    matches = matches or [f for f in fields if str(f.number) == str(field)]
    if len(matches) == 1:
        return matches[0]
    listing = ", ".join(f"{f.number} ({f.name or 'unnamed'})" for f in matches or fields)
    if not matches:
        raise ValueError(f"there is no field {field!r}; the fields are {listing}")
    raise ValueError(f"there are several sources; choose a field by number or name: {listing}")


def _numbers(windows: Any) -> list[int] | None:
    if windows is None:
        return None
    with suppress(ValueError, TypeError):
        if numbers := {
            *map(int, windows.split(",") if isinstance(windows, str) else np.ravel(windows))
        }:
            return sorted(numbers)
    raise ValueError(f"windows must be numbers such as 0,2, not {windows!r}")


def _span(channels: Any) -> slice:
    if channels is None:
        return slice(None)
    with suppress(ValueError, TypeError, AttributeError):
        span = channels
        if not isinstance(span, slice):
            ends = [int(end) if end.strip() else None for end in str(channels).split(":")]
            span = slice(*ends) if len(ends) > 1 else slice(ends[0], int(channels) + 1)
        if 0 <= (span.start or 0) < (math.inf if span.stop is None else span.stop):
            return span
    raise ValueError(f"channels must be a range such as 4:60, or one number, not {channels!r}")


def _date(day: float) -> str | None:
    with suppress(ValueError, OverflowError):
        return (J2000 + timedelta(seconds=round((day - J2000_DAY) * 86400))).isoformat()
    return None
