"""Convolutional networks, as pytrees of their weights."""

from jaxuq.networks.denoisers import LipschitzDenoiser, UNetDenoiser
from jaxuq.networks.lipschitz import convolution_norm, reflection_norm
from jaxuq.networks.score import ScoreNetwork

__all__ = [
    "LipschitzDenoiser",
    "ScoreNetwork",
    "UNetDenoiser",
    "convolution_norm",
    "reflection_norm",
]
