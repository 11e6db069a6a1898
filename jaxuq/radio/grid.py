"""The pixel size and image size for a set of visibilities."""

import math
import operator
import os
from pathlib import Path
from typing import Any

import psutil

from jaxuq.core.angles import radians
from jaxuq.radio.reading import IN_MEMORY

SIZES = (256, 384, 512, 768, 1024)  # tried in turn, while there is emission outside
MIN_SIZE, MAX_SIZE = 16, 8192
HORIZON = 1.4  # the side of the widest square that lies on the sky
BYTES_PER_PIXEL, BYTES_PER_SAMPLE = 2500, 300  # the job's peak memory
WHOLE, BYTES_PER_LARGE_PIXEL = 512, 800  # a larger image is calibrated on a patch


def choose_cell(vis: Any, cell: Any) -> float:
    """`cell` in radians, or by default three pixels to the finest fringe, to two digits."""
    if cell is not None:
        return float(radians(cell, "cell"))
    arcsec = math.degrees(vis.coarsest_cell() / 1.5) * 3600
    return math.radians(float(f"{arcsec:.2g}") / 3600)


def sizes_to_try(vis: Any, cell: float, size: int | None, may_cut: bool) -> list[int]:
    vis.checked_grid((MIN_SIZE, MIN_SIZE), cell)
    if size is not None:
        if not operator.index(size) >= MIN_SIZE:
            raise ValueError(f"size must be at least {MIN_SIZE} pixels, not {size}")
        need, have = _memory(vis, size, may_cut), _free_memory()
        if need > have or size > MAX_SIZE:
            raise ValueError(
                f"an image of {size} x {size} is too large: it needs about {need / 1e9:.3g} GB of "
                f"memory, {have / 1e9:.3g} GB are free, and the limit is {MAX_SIZE} pixels"
            )
        return [size]
    room = _free_memory()
    sizes = [n for n in SIZES if n * cell <= HORIZON and _memory(vis, n, may_cut) <= room]
    return sizes or sizes_to_try(
        vis, cell, max(MIN_SIZE, min(SIZES[0], int(HORIZON / cell))), may_cut
    )


def _free_memory() -> int:
    """What is free, or less if a container or a batch scheduler allows less."""
    limits, membership = [psutil.virtual_memory().available], Path("/proc/self/cgroup")
    if membership.exists():
        group = Path(membership.read_text().splitlines()[-1].split(":", 2)[2].lstrip("/"))
        files = [Path("/sys/fs/cgroup", g, "memory.max") for g in (group, *group.parents)]
        texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _memory(vis: Any, size: int, may_cut: bool) -> int:
    return (
        BYTES_PER_LARGE_PIXEL if size > WHOLE and may_cut else BYTES_PER_PIXEL
    ) * size**2 + BYTES_PER_SAMPLE * min(vis.count, IN_MEMORY)
