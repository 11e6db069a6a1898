"""Fan-beam projection, distance-driven (De Man and Basu 2004)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxuq.core.arrays import floating, vary_like
from jaxuq.core.checks import require_shape
from jaxuq.core.pytree import assign, is_traced, pytree, static
from jaxuq.ct.geometry import Beam, checked

WIDEST = 40  # degrees, of half the fan: every ray must cross the rows or the columns of its view


class _View(NamedTuple):
    """Seen from the source, in pixels along and across the lines that the rays cross."""

    is_turned: Array  # whether those lines are the image's columns
    start: Array  # where each line begins
    depths: Array  # of each line
    central: Array  # (2,): the direction of the central ray
    step: Array  # (2,): what the next detector adds to it


@pytree
class FanBeam(Beam):
    """Line integrals from a point source to a flat detector, as in ASTRA's `fanflat`.

    The source is `source` from the axis and `detector` from the detector; at angle 0 it lies below
    the last row. Each pixel counts by how much of each detector it shades (De Man and Basu 2004).
    Both directions read running sums, so neither scatters, and one is the exact transpose of the
    other. The other arguments are those of `ParallelBeam`.
    """

    angles: Array
    axis: Array
    source: Array
    detector: Array
    pixel: Array
    spacing: Array
    shape: tuple[int, ...] = static()
    detectors: int = static()

    def __init__(
        self,
        angles: Any,
        shape: tuple[int, int],
        detectors: int,
        *,
        source: float,
        detector: float,
        pixel: float = 1.0,
        spacing: float = 1.0,
        axis: Any = None,
    ) -> None:
        lengths = {"source": source, "detector": detector, "pixel": pixel, "spacing": spacing}
        fields = checked(angles, shape, detectors, axis, **lengths)
        if not is_traced(lengths, axis):
            _check_fan(fields, **lengths)
        numbers = lengths | {name: fields[name] for name in ("angles", "axis")}
        assign(self, **fields | {name: jnp.asarray(n, float) for name, n in numbers.items()})

    @property
    def ray_spacing(self) -> Array:
        """The detectors' spacing, as seen at the axis."""
        return self.spacing * self.source / self.detector

    @jax.jit
    def forward(self, x: Array) -> Array:
        require_shape("the image", x, self.shape)
        square = jnp.pad(x, self._margins)
        sums = _running_sums(jnp.stack([square, square.T]))
        side = len(square)

        def project(angle: Array) -> Array:
            view = self._view(angle)
            slopes, lengths = self._rays(view)
            places = view.depths[:, None] * slopes - view.start
            lines = view.is_turned * side + jnp.arange(side)[:, None]
            shaded = _read(sums, lines, *_cell(places, side))
            total = jnp.matmul(1 / view.depths, shaded, precision="highest")
            return lengths * jnp.diff(total) / jnp.diff(slopes)

        return lax.map(project, self.angles)

    @jax.jit
    def adjoint(self, y: Array) -> Array:
        require_shape("the sinogram", y, (len(self.angles), self.detectors))
        side = max(self.shape)

        def add(images: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
            view = self._view(given[0])
            sums = _running_sums(self._rays(view)[1] * given[1])
            along, across = view.start + jnp.arange(side + 1), view.depths[:, None]
            turn = lambda to: to[0] * across - to[1] * along
            places = self.axis + 0.5 - turn(view.central) / turn(view.step)
            index, share = _cell(places, self.detectors)
            # `forward` shares a detector out by the slope of the rays, not by their place on it.
            depth = lambda place: view.central[1] + (place - self.axis - 0.5) * view.step[1]
            share *= depth(index + 1) / depth(index + share)
            # The barriers keep XLA from doing all that again for each use, three times slower.
            index, share = lax.optimization_barrier((index, share))
            seen = jnp.diff(lax.optimization_barrier(_read(sums, 0, index, share)), axis=1)
            signs = jnp.sign(view.step[0]) * (view.is_turned == jnp.arange(2))
            return images + signs[:, None, None] * seen, None

        start = vary_like(jnp.zeros((2, side, side), y.dtype), self, y)
        rows, columns = lax.scan(add, start, (self.angles, y))[0]
        kept = tuple(slice(m[0], m[0] + n) for m, n in zip(self._margins, self.shape, strict=True))
        return (rows + columns.T)[kept]

    @property
    def _margins(self) -> list[tuple[int, int]]:
        """That make the image square."""
        return [((max(self.shape) - n) // 2, (max(self.shape) - n + 1) // 2) for n in self.shape]

    def _view(self, angle: Array) -> _View:
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        is_turned = jnp.abs(sin) > jnp.abs(cos)

        def pair(column: Any, row: Any) -> Array:
            return jnp.where(is_turned, jnp.stack([row, column]), jnp.stack([column, row]))

        middle = [m[0] + (n - 1) / 2 for m, n in zip(self._margins, self.shape, strict=True)]
        central = pair(-sin, -cos)
        source = pair(middle[1], middle[0]) - self.source / self.pixel * central
        depths, step = jnp.arange(max(self.shape)) - source[1], self.spacing / self.detector
        start = -0.5 - source[0]
        return _View(is_turned.astype(int), start, depths, central, step * pair(cos, -sin))

    def _rays(self, view: _View) -> tuple[Array, Array]:
        """The slope of the ray to each edge of a detector, and each one's path across a line."""
        edges = jnp.arange(self.detectors + 1) - self.axis - 0.5
        along, across = view.central[:, None] + view.step[:, None] * edges
        slopes = along / across
        return slopes, self.pixel * jnp.hypot(1, (slopes[1:] + slopes[:-1]) / 2)


def _running_sums(values: Array) -> Array:
    """(lines, cells, 2): the sum before each cell along the last axis, and the cell's own value.

    Only differences of the sums matter, so they are centred to keep their digits.
    """
    values = floating(values).reshape(-1, values.shape[-1])
    sums = jnp.cumsum(values, axis=1)
    return jnp.stack([sums - values - sums[:, -1:] / 2, values], axis=-1)


def _cell(places: Array, count: int) -> tuple[Array, Array]:
    """The cell that holds each place, and how far into it that is. Places stop at the ends."""
    places = jnp.clip(places, 0, count)
    index = jnp.minimum(places.astype(int), count - 1)
    return index, places - index


def _read(sums: Array, lines: Any, index: Array, share: Array) -> Array:
    flat = 2 * (lines * sums.shape[1] + index)
    take = lambda at: sums.ravel().at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return take(flat) + share * take(flat + 1)


def _check_fan(fields: Any, source: float, detector: float, pixel: float, spacing: float) -> None:
    if detector < source:
        raise ValueError(
            f"detector is the distance from the source to the detector, so it cannot be "
            f"{detector}, under the source's {source} from the axis"
        )
    if source <= (radius := pixel * (max(fields["shape"]) + 2) / math.sqrt(2)):
        raise ValueError(f"the source must be beyond the image ({radius:.4g})")
    reach = spacing * (max(fields["axis"], fields["detectors"] - 1 - fields["axis"]) + 0.5)
    if (half := np.degrees(np.arctan(reach / detector))) > WIDEST:
        raise ValueError(f"half the fan spans {half:.0f} degrees, and may span at most {WIDEST}")
