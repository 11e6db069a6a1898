"""What a calibrated job returns. Radio has `SkyImage`, with more in it."""

import functools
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
from jaxuq.core.results import Interval

MIN_ALPHA = 0.001


@dataclass(frozen=True, eq=False)
class CalibratedImage:
    """An image and its bounds. `calibrated` is the whole method, for the same instrument.

    `print` says what is guaranteed.
    """

    image: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    alpha: float
    calibrated: Calibrated
    observation: Observation
    notes: tuple[str, ...]

    @property
    def guarantee(self) -> str:
        """What is promised, and for which images, in words."""
        return str(self.calibrated.guarantee)

    def __str__(self) -> str:
        return "\n".join([self.guarantee, *self.notes])

    def covers(self, truth: Any) -> np.ndarray:
        """Where `truth`, or its magnitude if complex, lies between the bounds."""
        return np.asarray(self._interval().covers(truth))

    def figure(self, truth: Any = None, **style: Any) -> Any:
        """The image, its bounds and their half-width, and any `truth`, as a matplotlib Figure.

        `style` is as in `jaxuq.plot.images`.
        """
        from jaxuq import plot  # matplotlib is slow to import

        figure = plot.interval(self._interval(), truth, **self._style() | style)
        heading = f"{100 * (1 - self.alpha):g}% intervals. {' '.join(self.notes)}"
        figure.suptitle(textwrap.fill(heading, 115), parse_math=False)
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

    def _interval(self) -> Interval:
        parts: Any = self.image, self.image - self.lower, self.upper - self.image
        return Interval(*parts)

    def _style(self) -> dict[str, Any]:
        low, high = min(np.percentile(self.image, 0.5), 0), np.percentile(self.upper, 99.5)
        return {"cmap": "gray", "vmin": low, "vmax": high, "origin": "upper"}

    def _writers(self) -> dict[str, Callable[[Path], Any]]:
        return {
            f"{name}.npy": functools.partial(np.save, arr=getattr(self, name))
            for name in ("image", "lower", "upper")
        }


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
