"""Uncertainty from one MAP image, where the negative log posterior is convex."""
