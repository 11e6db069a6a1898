"""One picture of the main job's result."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.patches import Ellipse
from matplotlib.ticker import SymmetricalLogLocator

from jaxuq.core.angles import unit_for
from jaxuq.plot import Figure

if TYPE_CHECKING:
    from jaxuq.radio.sky_image import SkyImage


def summary_figure(result: SkyImage) -> Figure:
    """The image and its bounds, their width, the residual, and the dirty image or the truth."""
    figure = Figure((15, 9.4), dpi=100)
    axes = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    noise, peak = result.noise, max(result.upper.max(), result.noise)
    sky = AsinhNorm(5 * noise, 0, peak)
    half_width = (result.upper - result.lower) / (2 * noise)
    reach = max(np.abs(result.residual).max() / noise, 3)
    if result.truth is None:
        last = "Dirty image (Jy/beam)", result.dirty, Normalize(), "cividis"
    else:
        restore = result.beam.convolution(result.image.shape, result.cell)
        last = "Truth (Jy/beam)", np.asarray(restore(result.truth)), sky, "inferno"
    panels = [
        ("Lower bound (Jy/beam)", result.lower, sky, "inferno"),
        ("Image (Jy/beam)", result.image, sky, "inferno"),
        ("Upper bound (Jy/beam)", result.upper, sky, "inferno"),
        ("Half-width / noise", half_width, Normalize(0), "viridis"),
        ("Residual / noise", result.residual / noise, Normalize(-reach, reach), "RdBu_r"),
        last,
    ]
    size = len(result.image)
    unit, per_radian = unit_for(size * result.cell / 20)
    low, high = (np.array([-0.5, size - 0.5]) - size // 2) * result.cell * per_radian
    for ax, (title, values, norm, colours) in zip(axes, panels, strict=True):
        shown = ax.imshow(values, colours, norm, origin="lower", extent=(-low, -high, low, high))
        ticks = _decades(noise) if norm is sky else None
        figure.colorbar(shown, ax=ax, shrink=0.85, ticks=ticks)
        ax.set(title=title, xlabel=f"East ({unit})", ylabel=f"North ({unit})")
        ax.label_outer()

    beam = result.beam
    inset = 0.04 * (high - low) + beam.major * per_radian / 2
    widths = beam.minor * per_radian, beam.major * per_radian
    corner = -low - inset, low + inset
    axes[1].add_patch(Ellipse(corner, *widths, angle=-np.degrees(beam.angle), color="white"))
    heading = (
        f"{result.visibilities.header.source or 'Image'}: {100 * (1 - result.alpha):g}% intervals, "
        f"beam {beam}, noise {noise:.3g} Jy/beam"
    )
    notes = [*([] if result.is_guaranteed else [result.guarantee]), *result.warnings]
    lines = [heading, *(textwrap.fill(note, 150) for note in notes)]
    figure.suptitle("\n".join(lines), parse_math=False)
    return figure


def _decades(noise: float) -> Any:
    return SymmetricalLogLocator(base=10, linthresh=10 ** np.ceil(np.log10(3 * noise)))
