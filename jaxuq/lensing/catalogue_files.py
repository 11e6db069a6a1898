"""Galaxy catalogues as people save them, through astropy."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import ascii
from astropy.table import Table

NAMES = {
    "ra": "ra alpha ra_deg alpha_j2000 raj2000 ra_j2000",
    "dec": "dec delta dec_deg delta_j2000 dej2000 decj2000 dec_j2000",
    "e1": "e1 e_1 g1 g_1 gamma1 gamma_1 shear1 shear_1",
    "e2": "e2 e_2 g2 g_2 gamma2 gamma_2 shear2 shear_2",
    "weight": "weight weights w wt",
}
SIGNATURES = {b"SIMPLE  =": "fits", b"\x1f\x8b": "fits", b"# %ECSV": "ascii.ecsv"}


def read_columns(source: Any, chosen: dict[str, str]) -> dict[str, np.ndarray]:
    """ra and dec in degrees, e1, e2 and weight, of the galaxies that have a weight."""
    if unknown := chosen.keys() - NAMES.keys():
        raise ValueError(f"columns may name {', '.join(NAMES)}, not {', '.join(unknown)}")
    if not isinstance(source, str | os.PathLike):
        return _columns(Table(source), chosen)
    try:
        return _columns(_table(Path(source)), chosen)
    except FileNotFoundError:
        raise
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {' '.join(str(error).split())}") from error


def _table(path: Path) -> Table:
    with path.open("rb") as file:
        start = file.read(16)
    for signature, kind in SIGNATURES.items():
        if start.startswith(signature):
            return Table.read(path, format=kind)
    lines = [line.rstrip("\r") for line in path.read_text(encoding="utf-8-sig").split("\n")]
    lines = [line for line in lines if line.strip(" \t,;|")]
    rows = [line for line in lines if not _is_comment(line)]
    if not rows:
        raise ValueError("the file holds no galaxies")
    if not any(map(str.isalpha, rows[0].lower().replace("e+", "").replace("e-", ""))):
        if not (comments := lines[: lines.index(rows[0])]):
            raise ValueError("there is no header line to name the columns")
        rows.insert(0, comments[-1].strip().lstrip("#"))  # the header is the last comment
    delimiter = next((mark for mark in ";,|\t" if mark in rows[0].strip()), " ")
    return ascii.read(rows, format="basic", delimiter=delimiter, guess=False)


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
    names = NAMES[role].split() if name is None else [name.lower()]
    matches = [own for own in table.colnames if own.strip().lower() in names]
    matches = [name] if name in matches else matches
    if not matches and role == "weight" and name is None:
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
    is_angle = (
        role in ("ra", "dec") and column.unit is not None and column.unit.is_equivalent("deg")
    )
    return np.asarray(values) * (column.unit.to(units.deg) if is_angle else 1)
