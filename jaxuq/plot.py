"""Figures of images and error bars. They need no screen, and show themselves in a notebook."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib.cm
import matplotlib.colors
import matplotlib.figure
import matplotlib.ticker
import numpy as np

from jaxuq.core.checks import require_positive
from jaxuq.core.results import Interval

__all__ = ["Figure", "images", "interval"]

PANEL, SMALL_PANEL = 3.2, 2.3  # inches


class Figure(matplotlib.figure.Figure):
    """A matplotlib Figure that pyplot does not keep. Save it with `savefig`."""

    def __init__(self, figsize: tuple[float, float] | None = None, **options: Any) -> None:
        options.setdefault("layout", "constrained")
        super().__init__(figsize, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def images(
    panels: Mapping[str, Any], *, knee: float | None = None, shared: bool = True, **style: Any
) -> Figure:
    """Images side by side, each under its title. Complex ones show their magnitude.

    Args:
        knee: The colour scale is linear under this value and logarithmic over it. By default it
            is linear throughout.
        shared: Whether all have one colour scale.
        style: Options of `imshow`, such as `cmap="gray"` or `origin="upper"`.
    """
    if not isinstance(panels, Mapping):
        raise TypeError('give each image a title, as in {"Truth": truth}')
    values = {title: _plane(image) for title, image in panels.items()}
    if not values:
        raise ValueError("there are no images")
    figure = Figure((PANEL * len(values) + 0.7, PANEL))
    axes = list(figure.subplots(1, len(values), squeeze=False)[0])
    for group in [slice(None)] if shared else [slice(n, n + 1) for n in range(len(axes))]:
        _show(axes[group], dict([*values.items()][group]), knee, style)
    return figure


def interval(
    bars: Interval, truth: Any = None, *, knee: float | None = None, **style: Any
) -> Figure:
    """The image between its bounds, the truth if it is given, and the half-width.

    The options are those of `images`.
    """
    panels: dict[str, Any] = {
        "Lower bound": bars.lower,
        "Image": bars.center,
        "Upper bound": bars.upper,
    }
    if truth is not None:
        panels[f"Truth, {np.mean(bars.covers(truth)):.0%} covered"] = truth
    figure = Figure((SMALL_PANEL * (len(panels) + 1) + 1.4, SMALL_PANEL + 0.6))
    *axes, last = figure.subplots(1, len(panels) + 1)
    _show(axes, {title: _plane(image) for title, image in panels.items()}, knee, style)
    widths = {"cmap": "viridis", "vmin": 0, "origin": style.get("origin", "lower")}
    _show([last], {"Half-width": _plane((bars.below + bars.above) / 2)}, knee, widths)
    return figure


def _plane(image: Any) -> np.ndarray:
    if (image := np.asarray(image)).ndim != 2:
        raise ValueError(f"a figure shows 2-D images, not shape {image.shape}: pick one plane")
    return (np.abs(image) if np.iscomplexobj(image) else image).astype(float)


def _show(axes: Any, panels: dict[str, np.ndarray], knee: Any, style: dict[str, Any]) -> None:
    """On one colour scale."""
    require_positive(knee=knee)
    style = {"cmap": "inferno", "origin": "lower"} | style
    ends = style.pop("vmin", None), style.pop("vmax", None)
    colors = matplotlib.colors
    norm: Any = colors.Normalize(*ends) if knee is None else colors.AsinhNorm(float(knee), *ends)
    norm = matplotlib.cm.ScalarMappable(style.pop("norm", norm)).norm  # which may be a name
    norm.autoscale_None(np.ma.masked_invalid(np.concatenate([*panels.values()], axis=None)))
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        shown = ax.imshow(values, norm=norm, **style)
        ax.set_title(title, parse_math=False)
        ax.set_axis_off()
    bar = axes[0].figure.colorbar(shown, ax=axes, shrink=0.85, pad=0.02, aspect=25)
    if knee is not None:  # its own ticks go on below the knee, where they overlap
        decade, ticker = 10 ** np.ceil(np.log10(float(knee))), matplotlib.ticker
        decades = ticker.SymmetricalLogLocator(linthresh=decade, base=10)
        is_wide = max(-norm.vmin, norm.vmax) > decade
        bar.locator = decades if is_wide else ticker.MaxNLocator(4)
        bar.formatter = ticker.StrMethodFormatter("{x:g}")
