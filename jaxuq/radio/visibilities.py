"""Stokes I visibilities."""

from typing import Any

from jaxuq.core.pytree import pytree, static
from jaxuq.radio.header import Header


@pytree
class Visibilities:
    uvw: Any
    data: Any
    weight: Any
    phase_center: tuple[float, float] | None = static(default=None)
    header: Header = static(default=Header())
