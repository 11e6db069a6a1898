"""Angles as users give and read them."""

import math
from typing import Any

UNITS = {"deg": 1, "arcmin": 60, "arcsec": 3600, "mas": 3.6e6, "uas": 3.6e9}  # in one degree


def radians(angle: Any, name: str) -> Any:
    """An astropy angle or text such as "0.3mas" in radians. A plain number is radians already."""
    if not isinstance(angle, str) and not hasattr(angle, "unit"):
        return angle
    from astropy import units

    try:
        return units.Quantity(angle).to_value(units.rad)
    except TypeError, ValueError:
        raise ValueError(
            f"{name} must be an angle with its unit, such as 0.3mas or 2arcsec, not {angle!r}"
        ) from None


def unit_for(angle: float) -> tuple[str, float]:
    """The largest unit in which `angle` (radians) is not tiny, and its number in one radian."""
    name = next((name for name, n in UNITS.items() if math.degrees(angle) * n >= 0.1), "uas")
    return name, math.degrees(UNITS[name])


def format_angle(angle: float) -> str:
    name, per_radian = unit_for(angle)
    return f"{angle * per_radian:.3g}{name}"
