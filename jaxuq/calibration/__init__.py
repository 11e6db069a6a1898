"""Conformal calibration of error bars."""
