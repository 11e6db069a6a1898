"""Weak lensing: shear, catalogues, simulated convergence, and the job that maps it."""

from jaxuq.lensing.binning import ShearMap, bin_catalogue
from jaxuq.lensing.job import SYMMETRIES, MassMap, mass_map, matching_maps
from jaxuq.lensing.maps import kaiser_squires, observe, wiener
from jaxuq.lensing.shear import ReducedShear, Shear
from jaxuq.lensing.simulation import halo_map, lognormal_map, planes_map, power_spectrum

__all__ = [
    "SYMMETRIES",
    "MassMap",
    "ReducedShear",
    "Shear",
    "ShearMap",
    "bin_catalogue",
    "halo_map",
    "kaiser_squires",
    "lognormal_map",
    "mass_map",
    "matching_maps",
    "observe",
    "planes_map",
    "power_spectrum",
    "wiener",
]
