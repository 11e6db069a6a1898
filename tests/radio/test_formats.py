import tarfile

import numpy as np
import pytest
from ms_writer import LIGHT, write_ms, write_uvh5
from numpy.testing import assert_allclose
from problems import error
from typer.testing import CliRunner
from uvfits_writer import write_uvfits

import jaxuq as uq
from jaxuq.cli import app
from jaxuq.radio import info, read, stream

h5py, _ = map(pytest.importorskip, ("h5py", "casacore"))

RNG, ROWS, CENTER = np.random.default_rng(0), 90, (2.6, 0.5)
METRES, FREQUENCY = RNG.normal(0, 500, (ROWS, 3)), 1.4e9 + 1e6 * np.arange(4)
DATA = (RNG.normal(size=(ROWS, 4, 2, 2)) @ [1, 1j]).astype(np.complex64)
WEIGHT = (RNG.uniform(1, 2, DATA.shape) * (RNG.random(DATA.shape) < 0.9)).astype(np.float32)


def assert_holds(vis, keep, frequency=FREQUENCY, data=DATA, weight=WEIGHT):
    keep = keep & (weight > 0).all(axis=2)
    assert_allclose(vis.uvw, (METRES[:, None] * frequency[:, None] / LIGHT)[keep], rtol=1e-6)
    assert_allclose(vis.data, data.mean(axis=2)[keep], rtol=1e-5)
    assert_allclose(vis.weight, 4 / (1 / weight[keep]).sum(axis=1), rtol=1e-6)


@pytest.fixture(scope="module")
def ms(tmp_path_factory):
    columns = {"DATA": DATA, "WEIGHT_SPECTRUM": WEIGHT}
    return write_ms(tmp_path_factory.mktemp("formats") / "a.ms", METRES, [(FREQUENCY, columns)])


def test_every_format_gives_the_same_samples_and_image(ms, tmp_path):
    options = {"phase_center": np.degrees(CENTER), "stokes": (-5, -6)}
    uvfits = write_uvfits(
        tmp_path / "a", METRES * 1.4e9 / LIGHT, DATA[:, None], WEIGHT[:, None], **options
    )
    assert_holds(read(ms), True)
    assert_holds(read(uvfits), True)
    dirty = lambda path: read(path).observe((16, 16), "5arcsec").residual(np.zeros((16, 16)))
    for is_old in (False, True):
        path = write_uvh5(tmp_path / "b", METRES, FREQUENCY, DATA, WEIGHT, CENTER, is_old)
        assert error(dirty(path), dirty(ms)) < 1e-4 and read(path).phase_center == CENTER
    both = read([ms, uvfits])
    assert both.count == 2 * read(ms).count and len(np.unique(both.antennas)) == 20


def test_fields_windows_channels_columns_and_flags(tmp_path):
    flags, row_flags = RNG.random(DATA.shape) < 0.1, RNG.random(ROWS) < 0.2
    fields, plain = np.arange(ROWS) % 2, RNG.uniform(1, 2, (ROWS, 2)).astype(np.float32)
    wide = {"DATA": DATA, "CORRECTED_DATA": 2 * DATA, "WEIGHT_SPECTRUM": 0 * WEIGHT, "FLAG": flags}
    narrow = {name: values[:, :2] for name, values in wide.items()}
    shared = {"FLAG_ROW": row_flags, "WEIGHT": plain}
    windows = [(FREQUENCY, wide | shared), (2 * FREQUENCY[:2], narrow | shared)]
    path = write_ms(
        tmp_path / "b.ms", METRES, windows, [("A", 1, 0), ("B", *CENTER)], fields, (8, 5)
    )
    keep, weight = ((fields == 1) & ~row_flags)[:, None], plain[:, None] * ~flags

    vis = read(path, field="B", windows=[1], channels="1:3")
    assert_holds(vis, keep & np.isin(range(4), (1, 2)), data=2 * DATA, weight=weight)
    assert (vis.header.column, vis.header.correlations) == ("CORRECTED_DATA", ("RR", "LL"))
    assert vis.phase_center == CENTER and vis.header.bandwidth == 2e6
    vis = read(path, field=1, windows="0", column="DATA")
    assert_holds(vis, keep, 2 * FREQUENCY[:2], DATA[:, :2], weight[:, :2])
    for options, cause in (({}, "several sources"), ({"field": "A", "column": "X"}, "no column X")):
        with pytest.raises(ValueError, match=cause):
            read(path, **options)
    said = CliRunner().invoke(app, ["info", str(path)]).output
    assert all(words in said for words in ("B, RA 148.96903", "2 channels", "CORRECTED_DATA DATA"))


def test_weights_and_columns_that_differ_between_windows_and_files(ms, tmp_path):
    windows = [(FREQUENCY, {"CORRECTED_DATA": DATA, "WEIGHT_SPECTRUM": n * WEIGHT}) for n in (0, 1)]
    mixed = write_ms(tmp_path / "d.ms", METRES, windows)
    assert read(mixed).count == 4 * ROWS + read(ms).count
    with pytest.raises(ValueError, match="name one column"):
        read([ms, mixed])
    heavy = write_uvh5(tmp_path / "e", METRES, FREQUENCY, DATA / 2, 1e7 * WEIGHT, CENTER)
    with h5py.File(heavy, "r+") as file:
        file["Header/pol_convention"] = b"sum"
    both = read([ms, heavy])
    assert_allclose(*np.split(both.weight, 2), rtol=0.1)  # the scale is an estimate
    assert_allclose(*np.split(np.abs(both.data), 2), rtol=1e-5)


def test_reading_changes_nothing(ms):
    state = lambda: {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in ms.rglob("*")
    }
    before = state()
    assert stream(ms).count == read(ms).count and info(ms).rows == ROWS
    assert state() == before


def test_files_must_share_a_phase_centre(ms, tmp_path):
    other = write_ms(tmp_path / "c.ms", METRES, [(FREQUENCY, {"DATA": DATA})], [("A", 2.6, 0.51)])
    for paths, cause in (([ms, other], "phase centre differs"), ([ms, ms], "only once")):
        with pytest.raises(ValueError, match=cause):
            read(paths)


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    folder, unpacked = data / "radio" / "visibilities", tmp_path_factory.mktemp("real")
    for path in folder.glob("*gz"):
        with tarfile.open(path) as archive:
            archive.extractall(unpacked, filter="data")
    return lambda pattern: next(p for f in (unpacked, folder) for p in f.glob(pattern))


def test_the_wide_field_operator_matches_wsclean_on_lofar(real):
    vis = read(real("tDDECal.MS"), column="foursources_DATA")
    vis, cell, model = vis.take(vis.data != 0), np.radians(0.01), np.zeros((512, 512))
    model[[256, 256, 64, 64], [256, 400, 256, 400]] = 10, 20, 20, 10
    assert error(vis.observe(model.shape, cell).operator.forward(model), vis.data) < 1e-4
    assert (
        error(vis.observe(model.shape, cell, w_term=False).operator.forward(model), vis.data) > 0.5
    )


@pytest.mark.parametrize(
    ("pattern", "count", "source", "gigahertz"),
    [
        ("day2*ms", 1360 * 64, "J1008+0730", 36.3),
        ("X57*ms", 440, "GAMA567624", 111.46),
        ("ata*", 378 * 16, "3c286", 1.256),
    ],
)
def test_real_files_are_read(real, pattern, count, source, gigahertz):
    vis = read(real(pattern))
    assert (vis.count, vis.header.source) == (count, source)
    assert vis.header.frequency == pytest.approx(1e9 * gigahertz, rel=0.01)
    assert np.isfinite(uq.radio.noise.whiten(vis)[0].data).all()


@pytest.mark.parametrize(
    ("pattern", "cause"), [("109*ms", "flagged"), ("zen*", "unphased"), ("*tgz", "unpack")]
)
def test_real_files_are_refused(real, pattern, cause):
    with pytest.raises(ValueError, match=cause):
        read(real(pattern))
