"""A user's own FITS images as calibration skies."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from scipy import sparse

from jaxuq.radio.fits_file import cards, open_fits

_SUFFIXES = (".fits", ".fit", ".fts")
_Path = str | os.PathLike[str]


def read_skies(paths: _Path | Iterable[_Path], shape: tuple[int, int]) -> Sequence[np.ndarray]:
    """Read FITS images as float32 skies of one shape, in FITS order.

    The images serve as morphologies: their pixel size and units are ignored. Each keeps its
    centre, index N // 2, at the centre. A small one is padded with zeros, and a large one is
    shrunk to fit, by one factor on both axes, with its flux conserved. Blanked pixels become 0.
    Headers are checked now, and pixels are read each time a sky is asked for.

    Args:
        paths: Files, or folders whose .fits, .fit and .fts files, gzipped or not, are taken in
            order of name. A file gives its first image; each plane of a cube is a sky, and a
            Stokes axis gives only its first plane.
        shape: Rows and columns of every sky.

    Raises:
        OSError: A file cannot be opened.
        ValueError: A file is listed twice or holds no usable image; the message names it.
    """
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"shape must be two positive numbers of pixels, not {shape}")
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [file for path in listed for file in _files(Path(path))]
    if not files:
        raise ValueError("no FITS files or folders of skies were given")
    _check_distinct(files)
    return _Skies([plane for file in files for plane in _planes(file)], shape)


class _Plane(NamedTuple):
    path: Path
    hdu: int
    position: tuple[int, ...]  # along the axes beyond the two of the image


@dataclass(frozen=True)
class _Skies(Sequence[np.ndarray]):
    planes: list[_Plane]
    sky_shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.planes)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> _Skies: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | _Skies:
        if isinstance(index, slice):
            return _Skies(self.planes[index], self.sky_shape)
        return _read(self.planes[index], self.sky_shape)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.iterdir()
        if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
        and not (file.name.startswith(".") or file.is_dir())  # macOS leaves "._" twins behind
    )
    if not files:
        raise ValueError(f"{path}: the folder has no {', '.join(_SUFFIXES)} files")
    return files


def _check_distinct(files: list[Path]) -> None:
    seen = set()
    for file in files:
        if file.resolve() in seen:
            raise ValueError(f"{file}: listed twice, but calibration needs independent skies")
        seen.add(file.resolve())


def _planes(path: Path) -> list[_Plane]:
    with open_fits(path) as (hdus, _):
        for number, hdu in enumerate(hdus):
            if hdu.is_image and len(hdu.shape) >= 2 and min(hdu.shape) > 0:
                return [_Plane(path, number, at) for at in _positions(cards(hdu.header), hdu.shape)]
        raise ValueError("this FITS file holds no image")


def _positions(header: dict[str, object], shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    if min(shape[-2:]) == 1:
        raise ValueError(f"the first two axes, {shape[-1]} x {shape[-2]}, are not an image")
    # Q, U and V are not skies.
    counts = [
        1 if header.get(f"CTYPE{len(shape) - axis}") == "STOKES" else size
        for axis, size in enumerate(shape[:-2])
    ]
    if math.prod(counts) > max(counts, default=1):
        raise ValueError(f"an array of shape {shape} is neither an image nor a cube")
    return list(np.ndindex(*counts))


def _read(plane: _Plane, shape: tuple[int, int]) -> np.ndarray:
    with open_fits(plane.path) as (hdus, _):
        image = np.array(hdus[plane.hdu].section[(*plane.position, ...)], np.float64)
        sky = _fit(np.where(np.isnan(image), 0, image), shape).astype(np.float32)
        name = f"the plane at {list(plane.position)}" if any(plane.position) else "the image"
        if not np.isfinite(sky).all():
            raise ValueError(f"{name} has pixels that are infinite, or too large for float32")
        if not sky.any():
            raise ValueError(f"{name} is zero or blank everywhere")
    return sky


def _fit(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Centre an image on `shape`, shrinking it no more than it takes for both edges to fit."""
    sizes = list(zip(image.shape, shape, strict=True))
    edges = lambda size: np.array([size // 2 + 0.5, size - size // 2 - 0.5])  # from the centre
    scale = min(1.0, *(np.min(edges(new) / edges(old)) for old, new in sizes))
    rows, columns = (_overlaps(old, new, scale) for old, new in sizes)
    return rows @ image @ columns.T


def _overlaps(old: int, new: int, scale: float) -> sparse.csr_array:
    """The share of each old pixel, `scale` new ones wide, that falls in each new pixel."""
    pixel = np.arange(old)
    start = np.maximum((pixel - old // 2 - 0.5) * scale + new // 2 + 0.5, 0)
    first = start.astype(int)
    share = np.minimum((first + 1 - start) / scale, 1)
    target = np.minimum(np.r_[first, first + 1], new - 1)
    return sparse.csr_array((np.r_[share, 1 - share], (target, np.r_[pixel, pixel])), (new, old))
