import nibabel
import numpy as np
import pytest
from problems import error

from jaxuq import mri

h5py, ismrmrd = map(pytest.importorskip, ("h5py", "ismrmrd"))

RNG = np.random.default_rng(0)
IMAGES = (RNG.normal(size=(2, 3, 12, 10, 2)) @ [1, 1j]).astype(np.complex64)  # slice, coil, x, y


def fft(images):
    shifted = np.fft.fft2(np.fft.ifftshift(images, (-2, -1)), norm="ortho")
    return np.fft.fftshift(shifted, (-2, -1)).astype(np.complex64)


OVERSAMPLED = fft(np.pad(IMAGES, [(0, 0), (0, 0), (6, 6), (0, 0)]))


def header(trajectory="cartesian"):
    space = (
        "<{0}><matrixSize><x>{1}</x><y>10</y><z>1</z></matrixSize>"
        "<fieldOfView_mm><x>{2}</x><y>30</y><z>5</z></fieldOfView_mm></{0}>"
    )
    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><experimentalConditions>'
        "<H1resonanceFrequency_Hz>1</H1resonanceFrequency_Hz></experimentalConditions><encoding>"
        f"{space.format('encodedSpace', 24, 48)}{space.format('reconSpace', 12, 24)}"
        "<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>7</maximum>"
        "<center>3</center></kspace_encoding_step_1></encodingLimits>"
        f"<trajectory>{trajectory}</trajectory></encoding></ismrmrdHeader>"
    )


def line(data, flag=None, path=None, dwell=5.0, **counters):
    acquisition = ismrmrd.Acquisition.from_array(
        np.ascontiguousarray(data), path, sample_time_us=dwell
    )
    acquisition.center_sample = data.shape[1] // 2
    for name, value in counters.items():
        setattr(acquisition.idx, name, value)
    if flag:
        acquisition.set_flag(flag)
    return acquisition


def write(path, lines, xml):
    with ismrmrd.Dataset(str(path)) as dataset:
        dataset.write_xml_header(xml)
        for acquisition in lines:
            dataset.append_acquisition(acquisition)


def test_fastmri(tmp_path):
    mask = np.arange(10) % 3 != 1
    with h5py.File(path := tmp_path / "knee.h5", "w") as file:
        file.update(kspace=OVERSAMPLED * mask, mask=mask, ismrmrd_header=header().encode())
    scan = mri.read(path, slice=1)
    assert error(scan.kspace, fft(IMAGES[1]) * mask) < 1e-5
    assert scan.pixel == (2, 3) and np.array_equal(scan.mask[5], mask)
    with pytest.raises(ValueError, match="choose slice= from 0 to 1"):
        mri.read(path)


def test_ismrmrd_with_noise_averages_and_partial_fourier(tmp_path):
    noise = IMAGES[0].reshape(3, -1)
    lines = [line(noise, ismrmrd.ACQ_IS_NOISE_MEASUREMENT, dwell=40.0)]
    for index, step, sign in np.ndindex(2, 8, 2):
        data = OVERSAMPLED[index, :, :, step + 2] + (-1) ** sign
        lines.append(line(data, slice=index, kspace_encode_step_1=step, average=sign))
    lines.append(line(100 * data, ismrmrd.ACQ_IS_NAVIGATION_DATA, slice=1))
    write(path := tmp_path / "scan.mrd", lines, header())
    before, scan = path.read_bytes(), mri.read(path, slice=1)
    assert error(scan.kspace, fft(IMAGES[1]) * (np.arange(10) >= 2)) < 1e-5
    assert error(scan.noise, 2 * noise) < 1e-6 and path.read_bytes() == before
    assert scan.observe(maps=np.ones((3, 12, 10))).dof == 2 * 3 * 12 * 8


def test_a_separate_reference_scan_stays_out_of_the_image(tmp_path):
    data = lambda step: OVERSAMPLED[0, :, :, step + 2]
    lines = [line(data(step), kspace_encode_step_1=step) for step in range(0, 8, 2)]
    flag = ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
    lines += [line(0.3j * data(step), flag, kspace_encode_step_1=step) for step in range(7)]
    write(path := tmp_path / "scan.h5", lines, header().replace("<encoding>", "<new/><encoding>"))
    scan = mri.read(path)
    assert error(scan.kspace, fft(IMAGES[0]) * np.isin(range(10), (2, 4, 6, 8))) < 1e-5
    assert scan.reference.mask[0].sum() == 7 and scan.observe(sigma=1).shape == (12, 10)


def test_ismrmrd_with_a_trajectory(tmp_path):
    paths = RNG.uniform(-0.5, 0.5, (10, 12, 2)).astype(np.float32)
    lines = [line(IMAGES[0, :, :, arm], path=paths[arm]) for arm in range(10)]
    write(path := tmp_path / "spiral.h5", lines, header("spiral"))
    scan = mri.read(path)
    assert np.array_equal(scan.trajectory, paths.reshape(-1, 2)) and scan.shape == (24, 10)
    assert np.array_equal(scan.kspace[:, 12:24], IMAGES[0, :, :, 1])


def test_other_files_are_refused(tmp_path):
    (text := tmp_path / "a.h5").write_text("no")
    h5py.File(empty := tmp_path / "b.h5", "w").close()
    for path, message in ((text, "not HDF5"), (empty, "neither")):
        with pytest.raises(ValueError, match=message):
            mri.read(path)


def test_nifti(tmp_path):
    mri.write_nifti(path := tmp_path / "a.nii.gz", IMAGES[0, 0], (2, 3))
    file = nibabel.load(path)
    assert np.array_equal(file.dataobj[..., 0].T, IMAGES[0, 0]) and file.header.get_zooms() == (
        3,
        2,
        1,
    )
    with pytest.raises(FileExistsError):
        mri.write_nifti(path, IMAGES[0, 1])
