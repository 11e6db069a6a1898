"""One slice of raw data, from fastMRI's HDF5 or from ISMRMRD, through h5py and ismrmrd."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from jaxuq.core.extras import optional
from jaxuq.mri.calibration_block import sampled_block
from jaxuq.mri.coils import checked_mask
from jaxuq.mri.espirit import espirit
from jaxuq.mri.kspace import observe
from jaxuq.observations.measurements import Measurements

NOT_IMAGING = (
    "NAVIGATION_DATA PHASECORR_DATA HPFEEDBACK_DATA DUMMYSCAN_DATA RTFEEDBACK_DATA "
    "SURFACECOILCORRECTIONSCAN_DATA PHASE_STABILIZATION_REFERENCE PHASE_STABILIZATION"
)
COUNTERS = ("slice", "contrast", "phase", "repetition", "set")


@dataclass(frozen=True, eq=False)
class Scan:
    """What `observe` takes. The readout is the first axis of the image."""

    kspace: np.ndarray
    mask: np.ndarray | None = None
    trajectory: np.ndarray | None = None  # as stored: ISMRMRD does not fix its units
    shape: tuple[int, int] | None = None
    noise: np.ndarray | None = None
    pixel: tuple[float, float] = (1.0, 1.0)  # millimetres
    reference: Scan | None = None  # a separate scan for the coil maps

    def observe(self, **options: Any) -> Measurements:
        """`jaxuq.mri.observe` of these arrays. `options` go to it; a mask leaves out more."""
        known = {name: getattr(self, name) for name in ("mask", "trajectory", "shape", "noise")}
        if options.get("sigma") is not None:
            known["noise"] = None
        if self.mask is not None and options.get("mask") is not None:
            options["mask"] = self.mask & checked_mask(options["mask"], self.mask.shape)
        if (scan := self.reference) and scan.mask is not None and options.get("maps") is None:
            options["maps"] = espirit(sampled_block(scan.kspace, scan.mask)[0], scan.mask.shape)
        return observe(self.kspace, **known | options)


def read(path: str | os.PathLike[str], **which: int) -> Scan:
    """Read one slice. Where there are several, choose by `slice=`, counting from 0.

    ISMRMRD files may also need `contrast=`, `phase=`, `repetition=` or `set=`. Their averages are
    averaged, and their noise scans kept. An oversampled Cartesian readout is cropped.
    """
    h5py, path = optional("h5py", "mri"), Path(path)
    if unknown := which.keys() - set(COUNTERS):
        raise TypeError(f"choose by {', '.join(COUNTERS)}, not {', '.join(unknown)}")
    path.stat()
    try:
        with h5py.File(path, "r") as file:
            if "kspace" in file:
                return _from_fastmri(file, which)
            groups = [name for name, g in file.items() if isinstance(g, h5py.Group) and "xml" in g]
        if len(groups) != 1:
            raise ValueError("it holds neither fastMRI's kspace nor one ISMRMRD dataset")
        return _from_ismrmrd(path, groups[0], which)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except (OSError, LookupError, ElementTree.ParseError) as error:
        raise ValueError(f"{path}: the file is not HDF5, or is damaged ({error})") from error


def _choose(name: str, values: Any, which: dict[str, int]) -> int:
    values = sorted(set(values))
    if (chosen := which.get(name, values[0] if len(values) == 1 else None)) not in values:
        raise ValueError(f"choose {name}= from {values[0]} to {values[-1]}")
    return int(chosen)  # type: ignore[arg-type]


class _Encoding(NamedTuple):
    is_cartesian: bool
    size: tuple[int, int]
    field: tuple[float, float]  # millimetres
    wanted_field: float  # along the readout
    centre_line: int

    @classmethod
    def of(cls, xml: bytes) -> _Encoding:
        """Only these are read, since real headers often break the schema elsewhere."""
        root = ElementTree.fromstring(xml)

        def find(path: str) -> str:
            return root.findtext("/".join(f"{{*}}{tag}" for tag in f"encoding {path}".split()), "0")

        def pair(name: str) -> tuple[float, float]:
            return float(find(f"encodedSpace {name} x")), float(find(f"encodedSpace {name} y"))

        (rows, columns), field = pair("matrixSize"), pair("fieldOfView_mm")
        if min(rows, columns, *field) <= 0:
            raise ValueError("its header gives no encoded matrix or field of view")
        centre = int(find("encodingLimits kspace_encoding_step_1 center")) or int(columns) // 2
        wanted = float(find("reconSpace fieldOfView_mm x"))
        is_cartesian = find("trajectory") == "cartesian"
        return cls(is_cartesian, (int(rows), int(columns)), field, wanted, centre)


def _from_fastmri(file: Any, which: dict[str, int]) -> Scan:
    stack = file["kspace"]
    if stack.ndim not in (3, 4) or stack.dtype.kind != "c":
        raise ValueError(f"kspace must be complex, (slice, [coil,] y, x), not {stack.shape}")
    kspace = stack[_choose("slice", range(len(stack)), which)].reshape(-1, *stack.shape[-2:])
    mask = (kspace != 0).any(axis=0)  # padded lines hold zeros, and were not measured
    if "mask" in file:
        mask &= file["mask"][()] != 0
    scan = Scan(kspace, mask)
    if "ismrmrd_header" not in file:
        return scan
    return _cropped(scan, _Encoding.of(file["ismrmrd_header"][()]))


def _from_ismrmrd(path: Path, group: str, which: dict[str, int]) -> Scan:
    ismrmrd = optional("ismrmrd", "mri")
    with ismrmrd.Dataset(str(path), group, mode="r") as dataset:
        encoding = _Encoding.of(dataset.read_xml_header())
        heads = dataset._dataset["data"].fields("head")[:]
        bit = lambda name: np.uint64(getattr(ismrmrd, f"ACQ_IS_{name}") - 1)
        has = lambda name: heads["flags"] >> bit(name) & 1 == 1
        is_noise = has("NOISE_MEASUREMENT")
        wanted = ~np.any([is_noise, *map(has, NOT_IMAGING.split())], axis=0)
        wanted &= heads["encoding_space_ref"] == 0
        if not wanted.any():
            raise ValueError("it holds no imaging data")
        for name in COUNTERS:
            wanted &= heads["idx"][name] == _choose(name, heads["idx"][name][wanted], which)
        if heads["idx"]["kspace_encode_step_2"][wanted].any() or has("REVERSE")[wanted].any():
            raise ValueError("3-D and echo-planar scans are not supported")
        is_reference = has("PARALLEL_CALIBRATION") & ~has("PARALLEL_CALIBRATION_AND_IMAGING")
        is_reference &= wanted
        # Such lines either fill the image's gaps, or repeat its lines and may differ in contrast.
        steps = heads["idx"]["kspace_encode_step_1"]
        is_reference &= np.isin(steps[is_reference], steps[wanted & ~is_reference]).any()
        kinds = wanted & ~is_reference, is_reference, is_noise
        read_all = lambda kind: [*map(dataset.read_acquisition, np.flatnonzero(kind))]
        lines, reference, quiet = map(read_all, kinds)
    if encoding.is_cartesian:
        scan, averages = _on_grid(lines, encoding)
        scan = replace(scan, reference=_on_grid(reference, encoding)[0] if reference else None)
    else:
        scan, averages = _off_grid(lines, encoding), 1
    if quiet:
        # Noise is often taken at another bandwidth.
        dwell, theirs = lines[0].sample_time_us, quiet[0].sample_time_us
        scale = np.sqrt((theirs / dwell if theirs and dwell else 1) / averages)
        scan = replace(scan, noise=scale * np.concatenate([line.data for line in quiet], axis=1))
    return scan


def _kept(line: Any) -> slice:
    return slice(line.discard_pre, line.number_of_samples - line.discard_post)


def _on_grid(lines: list[Any], encoding: Any) -> tuple[Scan, int]:
    """The scan, and how often its least repeated samples were measured."""
    size = encoding.size
    kspace = np.zeros((lines[0].active_channels, *size), np.complex64)
    counts = np.zeros(size, np.float32)
    for line in lines:
        centre = line.center_sample or line.number_of_samples // 2
        rows = np.arange(line.number_of_samples)[_kept(line)] + size[0] // 2 - centre
        column = line.idx.kspace_encode_step_1 + size[1] // 2 - encoding.centre_line
        if rows[0] < 0 or rows[-1] >= size[0] or not 0 <= column < size[1]:
            raise ValueError("a line lies outside the encoded matrix that its header gives")
        kspace[:, rows, column] += line.data[:, _kept(line)]
        counts[rows, column] += 1
    scan = Scan(kspace / np.maximum(counts, 1), counts > 0)
    return _cropped(scan, encoding), int(counts[counts > 0].min())


def _off_grid(lines: list[Any], encoding: Any) -> Scan:
    if any(line.trajectory_dimensions < 2 for line in lines):
        raise ValueError("the scan is not Cartesian, but stores no trajectory")
    kspace = np.concatenate([line.data[:, _kept(line)] for line in lines], axis=1)
    trajectory = np.concatenate([line.traj[_kept(line), :2] for line in lines])
    pixel = encoding.field[0] / encoding.size[0], encoding.field[1] / encoding.size[1]
    return Scan(kspace, trajectory=trajectory, shape=encoding.size, pixel=pixel)


def _cropped(scan: Scan, encoding: Any) -> Scan:
    """To the readout's field of view, if every line is whole. The noise keeps its level."""
    field, (_, rows, columns) = encoding.field, scan.kspace.shape
    scan = replace(scan, pixel=(field[0] / rows, field[1] / columns))
    kept = round(rows * encoding.wanted_field / field[0])
    if not 0 < kept < rows or scan.mask is None or (scan.mask != scan.mask[0]).any():
        return scan
    centred = lambda fft, x: np.fft.fftshift(fft(np.fft.ifftshift(x, 1), axis=1, norm="ortho"), 1)
    first = rows // 2 - kept // 2
    kspace = centred(np.fft.fft, centred(np.fft.ifft, scan.kspace)[:, first : first + kept])
    return replace(scan, kspace=kspace, mask=scan.mask[:kept])
