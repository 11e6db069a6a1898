"""Galaxy catalogues as people save them, through astropy."""

import csv
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import ascii, fits
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj

NAMES = {
    "ra": "ra alpha ra_deg alpha_j2000 raj2000 ra_j2000",
    "dec": "dec delta dec_deg delta_j2000 dej2000 decj2000 dec_j2000",
    "e1": "e1 e_1 g1 g_1 gamma1 gamma_1 shear1 shear_1",
    "e2": "e2 e_2 g2 g_2 gamma2 gamma_2 shear2 shear_2",
    "weight": "weight weights w wt",
}
MOST_ABOVE = 2000  # lines before the header
UNITS = {"": "deg", "degree": "deg", "degrees": "deg", "radians": "rad", "h": "hourangle"}


def read_columns(source: Any, chosen: dict[str, str]) -> dict[str, np.ndarray]:
    """ra and dec in degrees, e1, e2 and weight, of the galaxies that have a weight."""
    if unknown := chosen.keys() - NAMES.keys():
        raise ValueError(f"columns may name {', '.join(NAMES)}, not {', '.join(unknown)}")
    if not isinstance(source, str | os.PathLike):
        return _columns(Table(source), chosen)
    try:
        return _columns(_table(Path(source), chosen), chosen)
    except FileNotFoundError:
        raise
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {' '.join(str(error).split())}") from error


def _table(path: Path, chosen: dict[str, str]) -> Table:
    places = [set(_names(role, chosen.get(role))) for role in ("ra", "dec")]

    def has_places(names: list[str]) -> bool:
        return all(place & {name.strip().lower() for name in names} for place in places)

    with get_readable_fileobj(str(path.absolute()), encoding="binary") as file:  # it may be gzipped
        is_fits = file.read(9) == b"SIMPLE  ="
        file.seek(0)
        if not is_fits:
            return _from_text(file.read().decode("utf-8-sig"), has_places)
    with (
        fits.open(path) as hdus,
        warnings.catch_warnings(action="ignore", category=units.UnitsWarning),
    ):
        if not (tables := [hdu for hdu in hdus if hasattr(hdu, "columns")]):
            raise ValueError("this FITS file holds no table")
        table = next((t for t in tables if has_places(t.columns.names)), tables[0])
        return Table.read(table).copy()


def _from_text(text: str, has_places: Callable[[list[str]], bool]) -> Table:
    lines = [line for line in text.splitlines() if line.strip(" \t,;|")]
    if all(map(_is_comment, lines)):
        raise ValueError("the file holds no galaxies")
    if lines[0].startswith("# %ECSV"):
        return ascii.read(lines, format="ecsv")
    if re.match(r"#\s+1\s+[A-Z_]", lines[0]):
        return ascii.read(lines, format="sextractor")
    mark = lambda line: next((mark for mark in ";,|\t" if mark in line.strip()), " ")

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.strip(" \t#")], delimiter=mark(line), skipinitialspace=True))

    # A comment may name the columns too, so the header is the last line that does.
    headers = [n for n, line in enumerate(lines[:MOST_ABOVE]) if has_places(cells(line))]
    if not headers:
        raise ValueError(
            "no header line names ra and dec; say what they are by columns={'ra': ...}"
        )
    rows = [line for line in lines[headers[-1] + 1 :] if not _is_comment(line)]
    if not rows:
        raise ValueError("the file holds no galaxies")
    names = [name.strip() for name in cells(lines[headers[-1]])]
    names = [name or f"unnamed {n}" for n, name in enumerate(names)]
    return ascii.read(rows, format="no_header", delimiter=mark(rows[0]), names=names, guess=False)


def _names(role: str, name: str | None) -> list[str]:
    return NAMES[role].split() if name is None else [name.lower()]


def _is_comment(line: str) -> bool:
    return line.lstrip(' \t"').startswith("#")  # a spreadsheet quotes one that has a comma


def _columns(table: Table, chosen: dict[str, str]) -> dict[str, np.ndarray]:
    found = {role: _column(table, role, chosen.get(role)) for role in NAMES}
    weight = found["weight"]
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("a weight is missing, NaN or negative; 0 leaves a galaxy out")
    if not weight.any():
        raise ValueError("no galaxy has a weight")
    limits = {"ra": 720, "dec": 90, "e1": 5, "e2": 5}
    for role, limit in limits.items():
        if len(bad := np.flatnonzero(~(np.abs(found[role]) <= limit) & (weight > 0))):
            raise ValueError(
                f"{role} is missing, NaN or beyond {limit} for {len(bad)} galaxies, first in row "
                f"{bad[0] + 1} ({found[role][bad[0]]:g}); remove them, or give them weight 0"
            )
    return {role: values[weight > 0] for role, values in found.items()}


def _column(table: Table, role: str, name: str | None) -> np.ndarray:
    matches = [own for own in table.colnames if own.strip().lower() in _names(role, name)]
    matches = [name] if name in matches else matches
    if not matches and role == "weight" and name is None:
        matches = [own for own in table.colnames if "weight" in own.lower()]
        if not matches:
            return np.ones(len(table))
    if len(matches) != 1:
        raise ValueError(
            f"{'several columns' if matches else 'no column'} could be {name or role} among "
            f"{', '.join(matches or table.colnames)}; say which by columns={{'{role}': ...}}"
        )
    column = table[matches[0]]
    if column.dtype.kind not in "fiu" or column.ndim != 1:
        raise ValueError(
            f"the column {matches[0]} is not plain numbers; write decimals with a point, and "
            "angles in degrees"
        )
    values: Any = np.ma.filled(np.ma.asarray(column, float), np.nan)
    if role not in ("ra", "dec"):
        return np.asarray(values)
    unit = str(column.unit or "").strip().lower()
    try:
        return np.asarray(values) * units.Unit(UNITS.get(unit, unit)).to(units.deg)
    except ValueError:
        raise ValueError(f"the column {matches[0]} is in {unit}, which is no known angle") from None
