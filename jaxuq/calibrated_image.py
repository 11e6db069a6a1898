"""What the calibrated job of each instrument but radio returns."""

import math
import os
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxuq.calibration.calibrated import Calibrated
from jaxuq.calibration.rules import CRC, images_needed
from jaxuq.core.files import check_folder, staged
from jaxuq.core.protocols import Observation

MIN_ALPHA = 0.001


@dataclass(frozen=True, eq=False)
class CalibratedImage:
    """An image and its bounds. `calibrated` is the whole method, for the same instrument."""

    image: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    alpha: float
    calibrated: Calibrated
    observation: Observation
    notes: tuple[str, ...]

    @property
    def guarantee(self) -> str:
        return str(self.calibrated.guarantee)

    def __str__(self) -> str:
        return "\n".join([self.guarantee, *self.notes])

    def figure(self) -> Any:
        """The image, its bounds and their half-width, as a matplotlib Figure."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(16, 4.8), dpi=100, layout="constrained")
        half_width, style = (self.upper - self.lower) / 2, self._style()
        widest = np.percentile(half_width, 99.9)
        panels = {
            "Lower bound": (self.lower, style),
            "Image": (self.image, style),
            "Upper bound": (self.upper, style),
            "Half-width": (half_width, style | {"cmap": "viridis", "vmin": 0, "vmax": widest}),
        }
        for axes, (title, (values, options)) in zip(
            figure.subplots(1, 4, sharex=True, sharey=True), panels.items(), strict=True
        ):
            figure.colorbar(axes.imshow(values, **options), ax=axes, shrink=0.8)
            axes.set_title(title)
        heading = f"{100 * (1 - self.alpha):g}% intervals. {' '.join(self.notes)}"
        figure.suptitle(textwrap.fill(heading, 170), parse_math=False)
        return figure

    def write(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the images, summary.png and guarantee.txt: all of them, or none."""
        writers = self._writers() | {
            "summary.png": lambda path: self.figure().savefig(path),
            "guarantee.txt": lambda path: path.write_text(f"{self}\n", encoding="utf-8"),
        }
        check_folder(Path(folder), writers, overwrite)
        with staged(Path(folder)) as stage:
            for name, write in writers.items():
                write(stage / name)

    def _style(self) -> dict[str, Any]:
        return {"cmap": "gray", "vmin": 0, "vmax": np.percentile(self.upper, 99.5)}

    def _writers(self) -> dict[str, Callable[[Path], Any]]:
        raise NotImplementedError


def simulations_for(alpha: float) -> int:
    """How many images conformal risk control needs for intervals that are not much too wide."""
    require_alpha(alpha)
    return max(24, math.ceil(3 * images_needed(CRC(alpha))))


def require_alpha(alpha: float) -> None:
    if not MIN_ALPHA <= alpha <= 0.5:
        raise ValueError(f"alpha must be from {MIN_ALPHA} to 0.5, such as 0.1 for 90%, not {alpha}")


def random_key(seed: int) -> Array:
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, not {seed}")
    return jax.random.key(seed)
