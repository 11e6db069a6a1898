"""Sampling by reversing the addition of noise, with a denoiser as the prior."""
