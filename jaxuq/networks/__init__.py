"""Convolutional networks, as pytrees of their weights."""

from jaxuq.networks.denoisers import LipschitzDenoiser, UNetDenoiser
from jaxuq.networks.lipschitz import convolution_norm, reflection_norm

__all__ = ["LipschitzDenoiser", "UNetDenoiser", "convolution_norm", "reflection_norm"]
