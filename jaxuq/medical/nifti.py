"""NIfTI output, through nibabel."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxuq.core.checks import require_positive
from jaxuq.core.extras import optional
from jaxuq.core.files import check_folder, staged


def write_nifti(
    path: str | os.PathLike[str], image: Any, pixel: Any = 1.0, *, overwrite: bool = False
) -> None:
    """Write a slice or a stack (slice, row, column), real or complex, as .nii or .nii.gz.

    NIfTI's first axis gets the columns. `pixel` is in millimetres, for all axes or for each. The
    patient's orientation is not known, and the file says so.
    """
    nibabel, path, image = optional("nibabel", "mri"), Path(path), np.asarray(image)
    if not path.name.endswith((".nii", ".nii.gz")):
        raise ValueError(f"a NIfTI file's name ends in .nii or .nii.gz, unlike {path.name}")
    if image.ndim not in (2, 3) or np.shape(pixel) not in ((), (image.ndim,)):
        raise ValueError(f"need 2 or 3 axes and a size for each, not {image.shape} and {pixel}")
    require_positive(pixel=pixel)
    values = np.atleast_3d(image.T).astype(np.complex64 if np.iscomplexobj(image) else np.float32)
    file = nibabel.Nifti1Image(values, None)
    file.header.set_zooms([*np.broadcast_to(pixel, image.ndim)[::-1], 1][:3])
    file.header.set_xyzt_units("mm")
    file.header["descrip"] = "jaxuq; research only, not for diagnosis"
    check_folder(path.parent, [path.name], overwrite)
    with staged(path.parent) as stage:
        nibabel.save(file, stage / path.name)
