"""What every visibility format is read into, before any choice of Stokes I or of flags."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

LIGHT = 299792458.0  # m / s
BLOCK = 2**18  # samples read at once


class Field(NamedTuple):
    number: int
    name: str | None
    position: tuple[float, float] | None  # radians; None if it is not fixed on the sky
    frame: str = "ICRS"
    equinox: float | None = None


class Window(NamedTuple):
    number: int
    frequency: np.ndarray  # of each channel, in Hz


class Block(NamedTuple):
    """Some rows of one spectral window, or of several along an axis before the channels."""

    seconds: np.ndarray  # uvw over the speed of light, (row, 3)
    antennas: np.ndarray  # (row, 2)
    days: np.ndarray  # Julian
    frequency: np.ndarray  # it broadcasts against the data
    width: np.ndarray  # likewise
    correlations: Sequence[str]
    # For the index of a correlation, data and weights on (row, channel). Flagged weights are 0.
    hand: Callable[[int], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Contents:
    """What a file holds. `str` puts it in words."""

    format: str
    rows: int
    fields: Sequence[Field]
    windows: Sequence[Window]
    correlations: Sequence[str]
    columns: Sequence[str] = ()  # the default first
    telescope: str | None = None
    date: str | None = None

    def __str__(self) -> str:
        lines = [
            f"{self.format}, {self.rows} rows, from {self.telescope or 'an unnamed telescope'}"
        ]
        for field in self.fields:
            ra, dec = np.degrees(field.position or (0, 0))
            place = (
                f"RA {ra:.5f}deg, Dec {dec:.5f}deg ({field.frame})"
                if field.position
                else "unphased"
            )
            lines.append(f"Field {field.number:<4}{field.name or 'unnamed'}, {place}")
        for number, frequency in self.windows:
            ends = " to ".join(dict.fromkeys(f"{f / 1e6:.3f}" for f in frequency[[0, -1]]))
            lines.append(f"Window {number:<3}{len(frequency)} channels, {ends} MHz")
        lines.append(f"Correlations {' '.join(self.correlations)}")
        return "\n".join(lines + [f"Columns {' '.join(self.columns)}"] * bool(self.columns))


class File(Protocol):
    contents: Contents

    def blocks(self, field: int, windows: Sequence[int], column: Any) -> Iterator[Block]: ...


def fits_correlations(codes: Any) -> list[str]:
    """The names of the numbers that UVFITS and UVH5 use."""
    names = dict(
        enumerate(["YX", "XY", "YY", "XX", "LR", "RL", "LL", "RR", "?", "I", "Q", "U", "V"], -8)
    )
    return [names.get(int(code), str(code)) for code in codes]


def text(value: Any) -> str | None:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return None if value is None else str(value).strip() or None
