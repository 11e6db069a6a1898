"""Writes UVFITS files from arrays, byte by byte, sharing no code with the reader."""

import numpy as np
from astropy.io import fits

AXES = ("COMPLEX", "STOKES", "FREQ", "IF", "RA", "DEC")


def write_uvfits(
    path,
    uvw,
    data,
    weight,
    *,
    frequency=1.4e9,
    channel_width=1e6,
    stokes=(-1, -2),
    phase_center=(150.0, 30.0),
    axes=AXES,
    parameters=None,
    cards=None,
    tables=(),
    dtype=">f4",
):
    """Write a UVFITS file and return its path.

    `uvw` is (rows, 3), in wavelengths at `frequency`, that of the first channel. `phase_center`
    is in degrees. `data` is either Stokes I on (rows,), which reads back with this `weight`, or
    correlations on (rows, IF, channel, stokes). A `weight` of None leaves the weights out.
    `axes` is the order in the file. `parameters` and `cards` add to the defaults, and None removes
    one; a parameter given as a tuple is written once for each of its parts.
    """
    uvw, data = np.asarray(uvw, float), np.asarray(data, complex)
    rows = len(uvw)
    if data.ndim == 1:
        data = np.broadcast_to(data[:, None, None, None], (rows, 1, 1, len(stokes)))
        if weight is not None:
            hands = sum(code in (-1, -2, -5, -6) for code in stokes)
            weight = np.reshape(weight, (-1, 1, 1, 1)) / max(hands, 1)
    parts = [data.real, data.imag]
    if weight is not None:
        parts.append(np.broadcast_to(weight, data.shape))
    values = np.stack(parts, axis=-1)[..., None, None]
    held = ("IF", "FREQ", "STOKES", "COMPLEX", "RA", "DEC")
    order = [name for name in held if name not in axes] + list(axes[::-1])
    values = values.transpose(0, *(1 + held.index(name) for name in order))

    first, second = np.triu_indices(10, 1)
    time, pair = np.divmod(np.arange(rows), len(first))
    defaults = {
        **dict(zip(("UU", "VV", "WW"), uvw.T, strict=True)),
        "BASELINE": 256 * (first[pair] + 1) + second[pair] + 1,
        "DATE": (2460310.5, time / 8640),
    }
    columns = [
        (name, np.broadcast_to(part, rows))
        for name, value in (defaults | (parameters or {})).items()
        if value is not None
        for part in (value if isinstance(value, tuple) else (value,))
    ]

    dtype = np.dtype(dtype)
    header = {"SIMPLE": True, "BITPIX": dtype.itemsize * (-8 if dtype.kind == "f" else 8)}
    header |= {"NAXIS": len(axes) + 1, "NAXIS1": 0}
    header |= {f"NAXIS{n + 2}": values.shape[-1 - n] for n in range(len(axes))}
    header |= {"EXTEND": True, "GROUPS": True, "PCOUNT": len(columns), "GCOUNT": rows}
    grids = {
        "STOKES": (stokes[0], stokes[1] - stokes[0] if len(stokes) > 1 else -1),
        "FREQ": (frequency, channel_width),
        "RA": (phase_center[0], 1),
        "DEC": (phase_center[1], 1),
    }
    for n, name in enumerate(axes, 2):
        value, step = map(float, grids.get(name, (1, 1)))
        header |= {f"CTYPE{n}": name, f"CRVAL{n}": value, f"CDELT{n}": step, f"CRPIX{n}": 1.0}
    for n, (name, _) in enumerate(columns, 1):
        scale = 1 / frequency if name[:2] in ("UU", "VV", "WW") else 1.0
        header |= {f"PTYPE{n}": name, f"PSCAL{n}": scale, f"PZERO{n}": 0.0}
    header |= {"OBJECT": "TARGET", "TELESCOP": "ARRAY", "DATE-OBS": "2024-01-01", "EPOCH": 2000.0}
    header |= cards or {}

    table = [column for _, column in columns] + [values.reshape(rows, np.prod(values.shape[1:]))]
    body = np.column_stack(table).astype(dtype).tobytes()
    text = fits.Header([item for item in header.items() if item[1] is not None]).tostring()
    with open(path, "wb") as file:
        file.write(text.encode() + _padded(body))
        for hdu in tables:
            records = np.asarray(hdu.data)
            file.write(hdu.header.tostring().encode())
            file.write(_padded(records.astype(records.dtype.newbyteorder(">")).tobytes()))
    return path


def frequency_table(offsets, widths=1e6, sidebands=1, setups=None):
    """An FQ table. `offsets` in Hz are on (IF,) or (setup, IF)."""
    offsets = np.atleast_2d(offsets)
    count, bands = offsets.shape
    full = lambda value: np.broadcast_to(value, offsets.shape)
    return _table(
        "AIPS FQ",
        ("FRQSEL", "J", np.arange(1, count + 1) if setups is None else setups),
        ("IF FREQ", f"{bands}D", offsets),
        ("CH WIDTH", f"{bands}E", full(widths)),
        ("SIDEBAND", f"{bands}J", full(sidebands)),
    )


def source_table(sources, epoch=2000.0, frequency_offset=0.0):
    """An SU table for one IF, from rows of (number, name, RA, Dec) in degrees."""
    numbers, names, ra, dec = zip(*sources, strict=True)
    return _table(
        "AIPS SU",
        ("ID. NO.", "J", numbers),
        ("SOURCE", "16A", names),
        ("FREQOFF", "D", np.broadcast_to(frequency_offset, len(sources))),
        ("RAEPO", "D", ra),
        ("DECEPO", "D", dec),
        ("EPOCH", "D", np.broadcast_to(epoch, len(sources))),
    )


def _table(name, *columns):
    columns = [fits.Column(label, form, array=np.array(array)) for label, form, array in columns]
    return fits.BinTableHDU.from_columns(columns, name=name)


def _padded(body):
    return body + bytes(-len(body) % 2880)
