"""Stokes I visibilities, and the observation of a grid of sky through them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxuq.core.angles import format_angle, radians
from jaxuq.core.checks import as_shape, require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, replace, static
from jaxuq.observations.measurements import Measurements
from jaxuq.operators.attenuated import Attenuated
from jaxuq.operators.nufft import NUFFT
from jaxuq.operators.w_stack import ACCURACY, WStack
from jaxuq.radio.header import Header
from jaxuq.radio.sphere import depth, direction, uvw_axes

MAX_W_PHASE = 0.03  # radians, at the image's corner
MOST_IGNORED = 0.1  # for traced baselines, which cannot choose the operator
FEW = 1_000_000  # samples, for estimates that do not need them all


class Baselines:
    """What follows from how far the baselines `reach` along u, v and w."""

    reach: Any
    map: Any

    def coarsest_cell(self) -> float:
        """The largest cell, in radians, on which no baseline aliases."""
        if (reach := float(self.reach[:2].max())) == 0:
            raise ValueError("every baseline has zero length, so there is nothing to image")
        return 0.5 / reach

    def widest_field(self) -> float:
        """The side, in radians, of the widest square field in which the w-term does not matter."""
        drop = min(MAX_W_PHASE / (2 * np.pi) / max(self.reach[2], 1e-30), 1)
        return float(np.sqrt(2 * drop * (2 - drop)))  # 1 - n = drop at the corner

    def needs_w_term(self, shape: tuple[int, ...], cell: float) -> bool:
        # Where every w is zero the flat transform is exact, however wide the grid.
        return (
            bool(self.reach[2]) and cell * np.sqrt(np.mean(np.square(shape))) > self.widest_field()
        )

    def checked_grid(self, shape: Any, cell: Any) -> tuple[tuple[int, ...], Any]:
        shape, cell = as_shape(shape), radians(cell, "cell")
        if len(shape) != 2:
            raise ValueError(f"shape must be rows and columns, not {shape}")
        if is_traced(self.reach, cell):
            return shape, cell
        if not 0 < cell < np.inf:
            raise ValueError(f"cell must be a positive angle, not {cell}")
        if cell > self.coarsest_cell() * (1 + 1e-6):
            raise ValueError(
                f"a cell of {format_angle(cell)} is too coarse for the longest baseline, which "
                f"would alias; use at most {format_angle(self.coarsest_cell() * 0.995)}"
            )
        return shape, float(cell)

    def shifted(self, center: Any) -> Any:
        """Phased to (ra, dec): two angles, or text such as "12h30m49s,12d23m28s"."""
        center = direction(center, "center")
        return self.map(lambda part: _shifted(part, center))

    def flattened(self, spectral_index: float) -> Any:
        """Corrected to the header's frequency, for a sky that goes as frequency^spectral_index."""
        if not abs(spectral_index) <= 10:
            raise ValueError(f"the spectral index must be between -10 and 10, not {spectral_index}")
        return self.map(lambda part: _flattened(part, spectral_index))


@pytree
class Visibilities(Baselines):
    """V = sum of I exp(+2 pi i (u l + v m + w (n - 1))), with l east, m north and I in Jy/pixel.

    `uvw` is (M, 3) in wavelengths, `data` is in Jy, and `weight` is 1 / variance of each real
    component. Flagged (weight <= 0) and non-finite samples are dropped, unless JAX is tracing.
    `phase_center` is right ascension and declination in radians. Each sample's pair of `antennas`
    and its `frequency` in Hz are needed only for gain errors and spectra. With no `data` they are
    a coverage, whose observation is ready to `simulate`.
    """

    uvw: Any
    data: Any
    weight: Any
    phase_center: tuple[float, float] | None = static()
    header: Header = static()
    antennas: Any = None
    frequency: Any = None

    def __init__(
        self,
        uvw: Any,
        data: Any = None,
        weight: Any = 1.0,
        phase_center: tuple[float, float] | None = None,
        header: Header | None = None,
        *,
        antennas: Any = None,
        frequency: Any = None,
    ) -> None:
        data = np.zeros(np.shape(uvw)[:1]) if data is None else data
        count = np.shape(data)
        if len(count) != 1 or np.shape(uvw) != (*count, 3) or np.shape(weight) not in (count, ()):
            raise ValueError(
                "uvw, data and weight must have shapes (M, 3), (M,) and (M,) or (), not "
                f"{np.shape(uvw)}, {count} and {np.shape(weight)}"
            )
        known = {"antennas": (antennas, (*count, 2)), "frequency": (frequency, count)}
        for name, (values, shape) in known.items():
            if values is not None:
                require_shape(name, values, shape)
            assign(self, **{name: None if values is None else np.asarray(values)})
        center = None if phase_center is None else direction(phase_center, "phase_center")
        assign(self, uvw=uvw, data=data, weight=weight)
        assign(self, phase_center=center, header=header or Header())
        if not is_traced(uvw, data, weight):
            uvw, data = np.asarray(uvw, float), np.asarray(data, complex)
            weight = np.broadcast_to(np.asarray(weight, float), count)
            good = np.isfinite(uvw.sum(axis=1)) & np.isfinite(data) & np.isfinite(weight)
            good &= weight > 0
            if not good.any():
                raise ValueError("no visibility is left: all are flagged or not finite")
            assign(self, uvw=uvw, data=data, weight=weight)
            assign(self, **vars(self if good.all() else self.take(good)))

    @property
    def count(self) -> int:
        return len(self.data)

    @property
    def total_weight(self) -> float:
        return float(np.sum(self.weight))

    @property
    def reach(self) -> Any:
        xp: Any = jnp if is_traced(self.uvw) else np
        return xp.stack([xp.abs(column).max() for column in xp.asarray(self.uvw).T])

    @property
    def leading(self) -> Visibilities:
        """The first few, which have their neighbours in time and frequency among them."""
        return self.take(slice(FEW))

    @property
    def scattered(self) -> Visibilities:
        """A few from all over."""
        if self.count <= FEW:
            return self
        return self.take(np.random.default_rng(0).random(self.count) < FEW / self.count)

    def parts(self) -> list[Visibilities]:
        return [self]

    def chunks(self, shape: tuple[int, ...]) -> list[Visibilities]:
        return [self]

    def map(self, function: Callable[[Visibilities], Visibilities]) -> Visibilities:
        return function(self)

    def take(self, index: Any) -> Visibilities:
        return jax.tree.map(lambda values: values[index], self)

    def with_header(self, header: Header) -> Visibilities:
        return replace(self, header=header)

    def scaled(self, data: Any, weight: Any) -> Visibilities:
        return replace(self, data=self.data * data, weight=self.weight * weight)

    def observe(
        self,
        shape: tuple[int, ...],
        cell: Any,
        *,
        w_term: bool | None = None,
        w_reach: float | None = None,
        eps: float | None = None,
        primary_beam: Any = None,
    ) -> Measurements:
        """The Measurements of an image with square pixels of `cell`, in radians or as an angle.

        The image is in FITS order: rows run north and columns west, and the phase centre is at
        index N // 2.

        Args:
            w_term: Whether to model it. By default, if its phase passes 0.03 radians anywhere.
            w_reach: For traced baselines, a bound on |w|. Without it, the result is NaN if
                their w-term matters.
            eps: The operator's relative accuracy.
            primary_beam: The antennas' response at each pixel.

        Raises:
            ValueError: The cell is too coarse for the baselines.
        """
        shape, cell = self.checked_grid(shape, cell)
        points = self.points(cell)
        if w_term is None and not is_traced(points):
            w_term = self.needs_w_term(shape, cell)
        elif w_term is None and not (w_term := w_reach is not None):
            phase = np.pi * self.reach[2] * cell**2 * np.sum(np.square(shape)) / 4
            points = jnp.where(phase > MOST_IGNORED, jnp.nan, points)
        operator: Any
        if w_term:
            w, reach = 2 * np.pi * self.uvw[:, 2], w_reach and 2 * np.pi * w_reach
            operator = WStack(points, w, depth(shape, cell), eps or ACCURACY, reach=reach)
        else:
            operator = NUFFT(points, shape, *[eps] if eps else [])
        if primary_beam is not None:
            operator = Attenuated(operator, primary_beam)
        return Measurements(operator, self.data, self.weight, nonnegative=True)

    def points(self, cell: Any) -> Any:
        """The baselines in radians per pixel, along rows and columns."""
        xp: Any = jnp if is_traced(self.uvw, cell) else np
        uvw = xp.asarray(self.uvw)
        return 2 * np.pi * xp.asarray(cell) * xp.stack([-uvw[:, 1], uvw[:, 0]], axis=1)


def _shifted(vis: Visibilities, center: tuple[float, float]) -> Visibilities:
    if vis.phase_center is None:
        raise ValueError("these visibilities have no phase centre to move from")
    turn = uvw_axes(center) @ uvw_axes(vis.phase_center).T
    if turn[2, 2] <= 0:
        raise ValueError("the new centre is over 90 degrees from the phase centre")
    uvw = vis.uvw @ turn.T
    data = vis.data * np.exp(2j * np.pi * (vis.uvw[:, 2] - uvw[:, 2]))
    return replace(vis, uvw=uvw, data=data, phase_center=center)


def _flattened(vis: Visibilities, index: float) -> Visibilities:
    if vis.frequency is None or vis.header.frequency is None:
        raise ValueError("a spectral index needs each sample's frequency, and one in the header")
    spectrum = (vis.frequency / vis.header.frequency) ** index
    return vis.scaled(1 / spectrum, spectrum**2)
