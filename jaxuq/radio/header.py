"""What a visibility file says about its observation."""

from dataclasses import dataclass

from jaxuq.core.registry import storable


@storable
@dataclass(frozen=True)
class Header:
    """Facts that are carried from a visibility file to the images made from it."""

    frequency: float | None = None  # Hz, the weighted mean over the samples kept
    bandwidth: float | None = None  # Hz, from the lowest channel edge to the highest
    date: str | None = None  # ISO 8601, start of the observation
    source: str | None = None
    telescope: str | None = None
    frame: str = "ICRS"  # of the phase centre: ICRS, FK5 or FK4
    equinox: float | None = None  # years, for FK5 and FK4
    correlations: tuple[str, ...] = ()  # those that Stokes I was formed from, such as RR and LL
    column: str | None = None  # of a Measurement Set
    weight_factors: tuple[float, ...] = ()  # that put the weights of several files on one scale
