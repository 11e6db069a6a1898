"""Magnetic resonance imaging of one slice. This is research software, and not for diagnosis."""

from jaxuq.job import inside
from jaxuq.medical.nifti import write_nifti
from jaxuq.medical.phantoms import phantom
from jaxuq.mri.coils import Cartesian, NonCartesian
from jaxuq.mri.espirit import espirit
from jaxuq.mri.files import Scan, read
from jaxuq.mri.job import SYMMETRIES, image
from jaxuq.mri.kspace import observe
from jaxuq.mri.masks import equispaced_mask, random_mask, variable_density_mask
from jaxuq.mri.noise import whitening
from jaxuq.mri.simulation import simulate_maps

__all__ = [
    "SYMMETRIES",
    "Cartesian",
    "NonCartesian",
    "Scan",
    "equispaced_mask",
    "espirit",
    "image",
    "inside",
    "observe",
    "phantom",
    "random_mask",
    "read",
    "simulate_maps",
    "variable_density_mask",
    "whitening",
    "write_nifti",
]
