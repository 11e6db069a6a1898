"""Random radio skies, to calibrate and to train on."""

from jaxuq.radio.skies.compose import simulate_sky

__all__ = ["simulate_sky"]
