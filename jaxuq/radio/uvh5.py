"""UVH5, pyuvdata's format, through h5py.

It holds -uvw and conjugated data, which is the same sky, so both are taken as they are.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxuq.core.extras import optional
from jaxuq.radio.formats import (
    BLOCK,
    LIGHT,
    Block,
    Contents,
    Field,
    Window,
    fits_correlations,
    text,
)


@contextmanager
def open_uvh5(path: Path) -> Iterator[UVH5]:
    h5py = optional("h5py", "ms")
    try:
        with h5py.File(path, "r") as file:
            if "Header" not in file or "Data/visdata" not in file:
                raise ValueError("this is HDF5, but not UVH5")
            yield UVH5(file["Header"], file["Data"])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except (OSError, LookupError) as error:
        raise ValueError(f"{path}: the file is truncated or damaged ({error})") from error


class UVH5:
    """It has no weights. They are taken as the number of samples times their time and bandwidth."""

    def __init__(self, header: Any, data: Any) -> None:
        self.header, self.data, frequency = header, data, np.ravel(header["freq_array"])
        self.width = np.abs(np.broadcast_to(np.ravel(header["channel_width"]), frequency.shape))
        windows = np.ravel(header["spw_array"])
        self.window_of = np.ravel(
            header.get("flex_spw_id_array", windows.repeat(len(frequency) // len(windows)))
        )
        self.names = {int(n): fits_correlations(header["polarization_array"]) for n in windows}
        if "flex_spw_polarization_array" in header:  # one for each window
            codes = fits_correlations(header["flex_spw_polarization_array"])
            self.names = {n: [code] for n, code in zip(self.names, codes, strict=True)}
        # Then I is XX + YY, and not their mean.
        self.is_summed = "pol_convention" in header and text(header["pol_convention"][()]) == "sum"
        self.is_summed &= "I" not in next(iter(self.names.values()))
        self.contents = Contents(
            "UVH5",
            len(data["visdata"]),
            _fields(header),
            [Window(n, frequency[self.window_of == n]) for n in self.names],
            [*dict.fromkeys(name for names in self.names.values() for name in names)],
            telescope=text(header["telescope_name"][()]),
        )

    def blocks(self, field: int, windows: Sequence[int], column: Any) -> Iterator[Block]:
        header, step = self.header, max(1, BLOCK // len(self.width))
        for first in range(0, self.contents.rows, step):
            span, rows = slice(first, first + step), slice(None)
            if "phase_center_id_array" in header:
                rows = header["phase_center_id_array"][span] == field
            take = lambda array, span=span, rows=rows: array[span][rows]
            shape = -1, len(self.width), self.data["flags"].shape[-1]
            data, flags, counts = (
                take(self.data[n]).reshape(shape) for n in ("visdata", "flags", "nsamples")
            )
            data = data["r"] + 1j * data["i"] if data.dtype.names else data  # integers
            data = data * 2 if self.is_summed else data
            seconds = header["integration_time"]
            seconds = take(seconds)[:, None, None] if seconds.size > 1 else seconds[()]
            # Some correlators write the counts with a sign.
            weight = np.where(flags, 0, np.abs(counts) * (seconds * self.width[:, None]))
            antennas = np.stack([take(header[f"ant_{n}_array"]) for n in (1, 2)], axis=1)
            where = take(header["uvw_array"]) / LIGHT, antennas, take(header["time_array"])
            for number, frequency in self.contents.windows:
                if number in windows:
                    used = self.window_of == number
                    hand = lambda i, a=data, b=weight, used=used: (a[:, used, i], b[:, used, i])
                    yield Block(*where, frequency, self.width[used], self.names[number], hand)


def _fields(header: Any) -> list[Field]:
    if "phase_center_catalog" not in header:
        get = lambda name: header[name][()] if name in header else None
        names = {"lon": "ra", "lat": "dec", "frame": "frame", "epoch": "epoch"}
        entry = {f"cat_{new}": get(f"phase_center_{old}") for new, old in names.items()}
        kind = "sidereal" if text(get("phase_type")) == "phased" else "unprojected"
        return [_field(0, entry | {"cat_type": kind, "cat_name": get("object_name")})]
    fields = []
    for key, stored in header["phase_center_catalog"].items():
        if hasattr(stored, "items"):
            number, entry = int(key), {name: value[()] for name, value in stored.items()}
        else:  # older files hold JSON, by name
            entry = {"cat_name": key} | json.loads(stored[()])
            number = entry["cat_id"]
        fields.append(_field(number, entry))
    used = np.unique(header["phase_center_id_array"])
    return [field for field in fields if field.number in used]


def _field(number: int, entry: dict[str, Any]) -> Field:
    name, frame = text(entry["cat_name"]), (text(entry.get("cat_frame")) or "icrs").upper()
    if text(entry["cat_type"]) != "sidereal" or frame not in ("ICRS", "FK5", "FK4"):
        return Field(number, name, None, frame)
    equinox = None if frame == "ICRS" else float(entry.get("cat_epoch") or 2000)
    return Field(number, name, (float(entry["cat_lon"]), float(entry["cat_lat"])), frame, equinox)
