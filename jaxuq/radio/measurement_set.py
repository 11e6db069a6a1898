"""Measurement Sets, through python-casacore."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxuq.core.extras import optional
from jaxuq.radio.formats import BLOCK, LIGHT, Block, Contents, Field, Window, text

CORRELATIONS = dict(
    enumerate(["I", "Q", "U", "V", "RR", "RL", "LR", "LL", "XX", "XY", "YX", "YY"], 1)
)
FRAMES = {"J2000": ("FK5", 2000.0), "ICRS": ("ICRS", None), "B1950": ("FK4", 1950.0)}
FIRST_DAY = 2400000.5  # from which its seconds count


@contextmanager
def open_measurement_set(path: Path) -> Iterator[MeasurementSet]:
    tables = optional("casacore.tables", "ms")
    with ExitStack() as opened:
        # It takes no lock, since that would be written to it.
        options = {"readonly": True, "ack": False, "lockoptions": "usernoread"}
        table = lambda name: opened.enter_context(
            tables.table(str(path.absolute() / name), **options)
        )
        try:
            yield MeasurementSet(table)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        except (RuntimeError, LookupError) as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"{path}: this is no whole Measurement Set ({cause})") from error


class MeasurementSet:
    def __init__(self, table: Any) -> None:
        self.main, self.spectra = table(""), table("SPECTRAL_WINDOW")
        descriptions, feeds, about = map(table, ("DATA_DESCRIPTION", "POLARIZATION", "OBSERVATION"))
        fields, setups = (self._values_of(name) for name in ("FIELD_ID", "DATA_DESC_ID"))
        if not setups:
            raise ValueError("the Measurement Set is empty")
        self.windows = {n: descriptions.getcell("SPECTRAL_WINDOW_ID", n) for n in setups}
        codes = lambda n: feeds.getcell("CORR_TYPE", descriptions.getcell("POLARIZATION_ID", n))
        self.names = {n: [CORRELATIONS.get(code, str(code)) for code in codes(n)] for n in setups}
        columns = [name for name in self.main.colnames() if self._holds_data(name)]
        self.contents = Contents(
            "Measurement Set",
            self.main.nrows(),
            [*map(functools.partial(_field, table("FIELD")), fields)],
            [
                Window(n, self.spectra.getcell("CHAN_FREQ", n))
                for n in sorted({*self.windows.values()})
            ],
            [*dict.fromkeys(name for names in self.names.values() for name in names)],
            sorted(columns, key=lambda name: (name != "CORRECTED_DATA", name != "DATA")),
            text(about.getcell("TELESCOPE_NAME", 0)) if about.nrows() else None,
        )

    def blocks(self, field: int, windows: Sequence[int], column: Any) -> Iterator[Block]:
        has_spectrum = functools.cache(functools.partial(self._has_weight_spectrum, field))
        for setup, rows in self._parts(field, windows):
            spectrum = (
                self.spectra.getcell(n, self.windows[setup]) for n in ("CHAN_FREQ", "CHAN_WIDTH")
            )
            frequency, width = spectrum
            data, weight = (
                rows.getcol(column),
                rows.getcol("WEIGHT_SPECTRUM" if has_spectrum(setup) else "WEIGHT"),
            )
            is_flagged = rows.getcol("FLAG") | rows.getcol("FLAG_ROW")[:, None, None]
            weight = np.where(is_flagged, 0, weight if weight.ndim == 3 else weight[:, None])
            yield Block(
                rows.getcol("UVW") / LIGHT,
                np.stack([rows.getcol("ANTENNA1"), rows.getcol("ANTENNA2")], axis=1),
                rows.getcol("TIME") / 86400 + FIRST_DAY,
                frequency,
                np.abs(width),
                self.names[setup],
                lambda index, data=data, weight=weight: (data[..., index], weight[..., index]),  # type: ignore[misc]
            )

    def _parts(self, field: int, windows: Any) -> Iterator[tuple[int, Any]]:
        """Tables of a few rows, each with one shape of data."""
        step = max(1, BLOCK // max(len(window.frequency) for window in self.contents.windows))
        for first in range(0, self.main.nrows(), step):
            fields, setups = (
                self.main.getcol(n, first, step) for n in ("FIELD_ID", "DATA_DESC_ID")
            )
            for setup in np.unique(setups).tolist():
                rows = np.flatnonzero((setups == setup) & (fields == field))
                if len(rows) and self.windows[setup] in windows:
                    with self.main.selectrows(first + rows) as part:
                        yield setup, part

    def _has_weight_spectrum(self, field: int, setup: int) -> bool:
        """Many sets have the column, and have left all or part of it empty or zero."""
        name, parts = "WEIGHT_SPECTRUM", self._parts(field, [self.windows[setup]])
        is_filled = lambda rows: rows.iscelldefined(name, 0) and np.any(rows.getcol(name) > 0)
        return name in self.main.colnames() and any(
            own == setup and is_filled(rows) for own, rows in parts
        )

    def _holds_data(self, name: str) -> bool:
        return "complex" in self.main.coldatatype(name) and self.main.iscelldefined(name, 0)

    def _values_of(self, name: str) -> list[int]:
        parts = (
            self.main.getcol(name, first, BLOCK) for first in range(0, self.main.nrows(), BLOCK)
        )
        return sorted({value for part in parts for value in np.unique(part).tolist()})


def _field(table: Any, number: int) -> Field:
    measure = table.getcolkeyword("PHASE_DIR", "MEASINFO")
    system = measure.get("Ref")
    if "VarRefCol" in measure:
        system = table.getcell(measure["VarRefCol"], number)
        system = dict(
            zip(measure.get("TabRefCodes", ()), measure.get("TabRefTypes", ()), strict=True)
        ).get(system, system)
    name, position = text(table.getcell("NAME", number)), table.getcell("PHASE_DIR", number)[0]
    return (
        Field(number, name, tuple(position), *FRAMES[system])
        if system in FRAMES
        else Field(number, name, None, system)
    )
