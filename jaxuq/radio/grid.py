"""The pixel size and image size for a set of visibilities."""

import math
import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from jaxuq.core.angles import radians
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.nufft import NUFFT
from jaxuq.radio.visibilities import Visibilities

SIZES = (256, 384, 512, 768, 1024)  # tried in turn, while there is emission outside
MIN_SIZE, MAX_SIZE = 16, 8192
SEARCH_SIZE = 2048  # pixels across the field searched for that emission
BYTES_PER_PIXEL, BYTES_PER_SAMPLE = 2500, 300  # the job's peak memory


def choose_cell(vis: Visibilities, cell: Any) -> float:
    """`cell` in radians, or by default three pixels to the finest fringe, to two digits."""
    if cell is not None:
        return float(radians(cell, "cell"))
    arcsec = math.degrees(vis.coarsest_cell() / 1.5) * 3600
    return math.radians(float(f"{arcsec:.2g}") / 3600)


def sizes_to_try(vis: Visibilities, cell: float, size: int | None) -> list[int]:
    if size is not None:
        if not operator.index(size) >= MIN_SIZE:
            raise ValueError(f"size must be at least {MIN_SIZE} pixels, not {size}")
        need, have = _memory(vis, size), _free_memory()
        if need > have or size > MAX_SIZE:
            raise ValueError(
                f"an image of {size} x {size} is too large: it needs about {need / 1e9:.3g} GB of "
                f"memory, {have / 1e9:.3g} GB are free, and the limit is {MAX_SIZE} pixels"
            )
        return [size]
    widest = vis.widest_field() / cell if cell > 0 else math.inf
    room = _free_memory()
    sizes = [n for n in SIZES if n <= widest and _memory(vis, n) <= room]
    smaller = next((n for n in (256, 192, 128, 96) if n <= widest), 64)
    return sizes or sizes_to_try(vis, cell, smaller)


def emission_outside(obs: Measurements, model: Any) -> tuple[float, int]:
    """The brightest residual beyond the image, in units of the noise, and the size that holds it.

    It is 0 unless it outshines the residual inside, of which it could be a sidelobe.
    """
    size = obs.shape[0]
    wide = max(min(4 * size, SEARCH_SIZE), size + size // 2)
    misfit = (obs.noise * obs.precision) * obs.precision * (obs.data - obs.operator.forward(model))
    residual = np.asarray(NUFFT(obs.operator.points, (wide, wide), eps=1e-3).adjoint(misfit))
    peak = np.unravel_index(residual.argmax(), residual.shape)
    reach = 2 * max(abs(int(index) - wide // 2) for index in peak)
    return (float(residual[peak]), reach) if reach > size else (0.0, size)


def _free_memory() -> int:
    """What is free, or less if a container or a batch scheduler allows less."""
    limits, membership = [psutil.virtual_memory().available], Path("/proc/self/cgroup")
    if membership.exists():
        group = Path(membership.read_text().splitlines()[-1].split(":", 2)[2].lstrip("/"))
        files = [Path("/sys/fs/cgroup", g, "memory.max") for g in (group, *group.parents)]
        texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _memory(vis: Visibilities, size: int) -> int:
    return BYTES_PER_PIXEL * size**2 + BYTES_PER_SAMPLE * len(vis.data)
