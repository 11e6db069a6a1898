import gzip
import tarfile
import tracemalloc

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from uvfits_writer import AXES, frequency_table, source_table, write_uvfits

from jaxuq.radio import random_groups, read
from jaxuq.radio.header import Header

pytestmark = pytest.mark.filterwarnings("error")
UVW = np.array([[100.0, -200, 3], [-400, 500, 6], [700, 800, -9], [1000, -1100, 12]])
DATA = np.array([1 + 2j, 3 - 4j, -5 + 6j, 7 + 8j])
TWO_IFS = np.ones((4, 2, 3, 2))
SOURCES = [(1, "3C286", 202.5, 30.5), (2, "UNSEEN", 0.0, 0.0), (5, "1", -60.0, -45.0)]


@pytest.fixture
def write(tmp_path):
    def write(data=DATA, weight=2.0, uvw=UVW, name="a.uvfits", **options):
        return write_uvfits(tmp_path / name, uvw, data, weight, **options)

    return write


def refusal(path, **options):
    with pytest.raises(ValueError) as caught:
        read(path, **options)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message.removeprefix(str(path))


def frequencies(vis):
    """In MHz above 1.4 GHz, for the samples of each row of UVW."""
    return (vis.uvw[:, 0].reshape(4, -1) / UVW[:, :1] - 1) * 1400


def test_signs_types_and_header(write):
    vis = read(str(write()))
    assert_allclose(vis.uvw, UVW, rtol=1e-13)
    assert_array_equal(vis.data, DATA)
    assert_array_equal(vis.weight, [2, 2, 2, 2])
    assert (vis.uvw.dtype, vis.data.dtype, vis.weight.dtype) == (float, complex, float)
    assert vis.phase_center == pytest.approx(np.radians([150, 30]))
    assert vis.header == Header(
        1.4e9, 1e6, "2024-01-01", "TARGET", "ARRAY", "FK5", 2000.0, ("RR", "LL")
    )


def test_astropy_reads_the_same_numbers_from_the_writer(write):
    with fits.open(write(TWO_IFS * 1j, tables=[frequency_table([0, 8e6])])) as hdus:
        assert_allclose(hdus[0].data.par("VV"), UVW[:, 1] / 1.4e9, rtol=1e-6)
        assert_array_equal(hdus[0].data.data, np.broadcast_to([0, 1, 2], (4, 1, 1, 2, 3, 2, 3)))
        assert_array_equal(hdus["AIPS FQ"].data["IF FREQ"], [[0, 8e6]])


@given(
    st.permutations(AXES),
    st.tuples(st.integers(1, 9), st.integers(1, 3), st.integers(1, 4)),
    st.sampled_from([(-1, -2), (-2, -1), (-4, -3, -2, -1), (-5, -6, -7, -8), (-7, -6, -5)]),
    st.sampled_from([1, 700, 2**22]),
    st.integers(0, 99),
)
def test_any_layout_matches_a_loop_over_samples(tmp_path_factory, axes, size, stokes, block, seed):
    rng, shape = np.random.default_rng(seed), (*size, len(stokes))
    uvw = rng.normal(size=(size[0], 3))
    data = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    weight = rng.uniform(-0.2, 1, shape)
    weight[0, 0, 0] = 1
    offsets = rng.uniform(0, 1e8, size[1])
    path = tmp_path_factory.mktemp("layout") / "a.uvfits"
    options = {"axes": axes, "stokes": stokes, "dtype": ">f8"}
    write_uvfits(path, uvw, data, weight, tables=[frequency_table(offsets)], **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(random_groups, "BLOCK_BYTES", block)
        vis = read(path)

    hands = [k for k, code in enumerate(stokes) if code in (-1, -2, -5, -6)]
    expected = []
    for row, band, channel in np.ndindex(size):
        (v1, v2), (w1, w2) = data[row, band, channel, hands], weight[row, band, channel, hands]
        nu = 1.4e9 + offsets[band] + channel * 1e6
        if w1 > 0 and w2 > 0:
            expected.append([*uvw[row] * nu / 1.4e9, (v1 + v2) / 2, 4 / (1 / w1 + 1 / w2), nu])
    expected = np.array(expected)
    assert_allclose(np.column_stack([vis.uvw, vis.data, vis.weight]), expected[:, :5], rtol=1e-12)
    assert vis.header.frequency == pytest.approx(np.average(expected[:, 5], weights=expected[:, 4]))


@pytest.mark.parametrize("suffix", ["", "--", "---SIN"])
def test_parameter_names(write, suffix):
    cards = {f"PTYPE{n}": name + suffix for n, name in enumerate(["UU", "VV", "WW"], 1)}
    assert_allclose(read(write(cards=cards)).uvw, UVW)


def test_split_parameters_are_scaled_and_summed_in_float64(write):
    path = write(parameters={"UU": (2.0**33, UVW[:, 0])}, cards={"PZERO2": 1e-9})
    assert_allclose(read(path).uvw[:, 0], 2.0**33 + UVW[:, 0] + 1.4, rtol=1e-13)


def test_integer_files_are_scaled_and_blanked(write):
    vis = read(write(dtype=">i4", cards={"BSCALE": 0.5, "BZERO": 1.0, "BLANK": 7}))
    assert_array_equal(vis.data, DATA[:3] / 2 + 1 + 1j)


@pytest.mark.parametrize("scale", [1e-32, 1e32])
def test_extreme_amplitudes_and_weights(write, scale):
    vis = read(write(DATA * scale, 1 / scale))
    assert_allclose(vis.data * vis.weight, DATA, rtol=1e-6)


@pytest.mark.parametrize(
    ("table", "cards", "expected"),
    [
        ({}, {}, [0, 1, 2, 50, 51, 52]),
        ({}, {"CTYPE5": None}, [0, 1, 2, 50, 51, 52]),
        ({}, {"CRPIX4": 2.5}, [-1.5, -0.5, 0.5, 48.5, 49.5, 50.5]),
        ({"widths": 0}, {}, [0, 1, 2, 50, 51, 52]),
        ({"widths": [1e6, 4e6]}, {}, [0, 1, 2, 50, 54, 58]),
        ({"widths": [1e6, -4e6]}, {}, [0, 1, 2, 50, 46, 42]),
        ({"widths": [1e6, -4e6], "sidebands": [1, -1]}, {}, [0, 1, 2, 50, 46, 42]),
        ({"widths": [1e6, 4e6], "sidebands": [1, -1]}, {}, [0, 1, 2, 50, 46, 42]),
        ({"sidebands": -1}, {"CDELT4": -1e6}, [0, -1, -2, 50, 49, 48]),
        ({"sidebands": -1}, {}, [0, 1, 2, 50, 51, 52]),
    ],
)
def test_frequencies(write, table, cards, expected):
    vis = read(write(TWO_IFS, tables=[frequency_table([0, 5e7], **table)], cards=cards))
    assert_allclose(frequencies(vis), [expected] * 4, atol=1e-9)


def test_the_if_axis_may_be_absent(write):
    vis = read(write(TWO_IFS[:, :1], axes=[name for name in AXES if name != "IF"]))
    assert_allclose(frequencies(vis), [[0, 1, 2]] * 4, atol=1e-9)


def test_each_row_selects_its_frequency_setup(write):
    tables = [frequency_table([[1e7], [2e7]], setups=[7, 3])]
    vis = read(write(tables=tables, parameters={"FREQSEL": [3, 7, 7, 3]}))
    assert_allclose(frequencies(vis).ravel(), [20, 10, 10, 20])
    assert "FREQSEL" in refusal(write(tables=tables, parameters={"FREQSEL": 4}))


def test_the_header_describes_only_the_channels_kept(write):
    weight = np.array([[1, 0, 0], [3, 0, -1]])[..., None]
    header = read(write(TWO_IFS, weight, tables=[frequency_table([0, 8e6])])).header
    assert (header.frequency, header.bandwidth) == pytest.approx((1.406e9, 9e6))


@pytest.mark.parametrize(
    ("stokes", "weights", "names", "value", "weight"),
    [
        ((-1, -2, -3, -4), (1, 3, -1, np.inf), ("RR", "LL"), 1.5, 3),
        ((-8, -7, -6, -5), (0, 0, 1, 3), ("XX", "YY"), 3.5, 3),
        ((1, 2, 3, 4), (5, 1, 1, 1), ("I",), 1, 5),
        ((-2,), (5,), ("LL",), 1, 5),
        ((-5,), (5,), ("XX",), 1, 5),
        ((-1, -2), (0, 5), ("LL",), 2, 5),
    ],
)
def test_stokes_i(write, stokes, weights, names, value, weight):
    vis = read(write(np.ones((4, 1, 1, 1)) * np.arange(1, len(stokes) + 1), weights, stokes=stokes))
    assert vis.header.correlations == names
    assert_allclose([vis.data, vis.weight], [[value] * 4, [weight] * 4])


def test_without_weights_each_hand_has_weight_one(write):
    assert_array_equal(read(write(weight=None)).weight, [2, 2, 2, 2])


@pytest.mark.parametrize(
    ("target", "value"),
    [("weight", value) for value in (0, -1, np.inf, -np.inf, np.nan)]
    + [("data", value) for value in (np.nan, np.inf, complex(0, np.inf))]
    + [("uvw", value) for value in (np.nan, np.inf)],
)
def test_one_bad_number_drops_its_sample(write, target, value):
    arrays = {"data": np.tile(DATA[:, None, None, None], 2), "weight": np.ones((4, 1, 1, 2))}
    arrays["uvw"] = UVW.copy()
    arrays[target][1, ..., -1] = value
    vis = read(write(**arrays))
    assert_array_equal(vis.data, DATA[[0, 2, 3]])
    assert_allclose(vis.uvw, UVW[[0, 2, 3]])


@pytest.mark.parametrize(
    "parameters",
    [
        {"BASELINE": [258, 257, 255 * 256 + 255, 513]},
        {"BASELINE": [258.01, 257.01, 514.6, 513]},
        {"BASELINE": 65536 + 2048 * np.array([1, 300, 1, 300]) + [264, 300, 1, 44]},
        {"BASELINE": None, "ANTENNA1": [1, 300, 2, 3], "ANTENNA2": [2, 300, 2, 1]},
        {"BASELINE": 0, "ANTENNA1": [1, 300, 2, 3], "ANTENNA2": [2, 300, 2, 1]},
    ],
)
def test_autocorrelations_are_dropped(write, parameters):
    assert_array_equal(read(write(parameters=parameters)).data, DATA[[0, 3]])


@pytest.mark.parametrize(
    ("field", "rows", "source"), [("3C286", [0, 2], 0), (1, [0, 2], 0), ("5", [1, 3], 2)]
)
def test_a_field_is_chosen_by_name_or_number(write, field, rows, source):
    table = source_table(SOURCES, epoch=1950.0, frequency_offset=1.4e9)
    vis = read(write(parameters={"SOURCE": [1, 5, 1, 5]}, tables=[table]), field=field)
    _, name, ra, dec = SOURCES[source]
    assert_array_equal(vis.data, DATA[rows])
    assert_allclose(vis.uvw, 2 * UVW[rows])
    assert vis.phase_center == pytest.approx(np.radians([ra % 360, dec]))
    assert (vis.header.source, vis.header.frame, vis.header.equinox) == (name, "FK4", 1950)


def test_several_sources_need_a_choice(write):
    path = write(parameters={"SOURCE": [1, 5, 1, 5]}, tables=[source_table(SOURCES)])
    assert refusal(path).endswith("1 (3C286), 5 (1)")
    assert refusal(path, field="UNSEEN").endswith("1 (3C286), 5 (1)")
    assert read(path, field="1").header.source == "1"


def test_one_source_needs_no_choice_but_a_wrong_one_is_refused(write):
    path = write(parameters={"SOURCE": 1}, tables=[source_table(SOURCES)])
    assert read(path).header.source == "3C286"
    assert read(write(parameters={"SOURCE": 3}), field="TARGET").data.size == 4
    assert "1 (TARGET)" in refusal(write(), field="M87")


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"EPOCH": None}, ("ICRS", None)),
        ({"EPOCH": 1950}, ("FK4", 1950)),
        ({"EQUINOX": "B1950"}, ("FK4", 1950)),
        ({"EPOCH": "J2000"}, ("FK5", 2000)),
        ({"RADESYS": "icrs"}, ("ICRS", None)),
        ({"RADESYS": "FK5", "EPOCH": None}, ("FK5", 2000)),
    ],
)
def test_frames(write, cards, expected):
    header = read(write(cards=cards)).header
    assert (header.frame, header.equinox) == expected


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("26/09/87", "1987-09-26"),
        ("26/09/03", "2003-09-26"),
        ("20060615", "2006-06-15"),
        ("2010-04-26T03:21:56.0", "2010-04-26T03:21:56"),
        (" 26/09/8", "2024-01-01T03:00:01"),
        (None, "2024-01-01T03:00:01"),
    ],
)
def test_dates(write, card, expected):
    parameters = {"DATE": (2460310.5, 0.125 + 1 / 86400)}
    assert read(write(cards={"DATE-OBS": card}, parameters=parameters)).header.date == expected


def test_a_file_may_have_no_date(write):
    assert read(write(cards={"DATE-OBS": None}, parameters={"DATE": None})).header.date is None


@pytest.mark.parametrize(
    "card", [b"TELESCOP", b"TELESCOP= VLA 'B", b"tele cop= 1", b"HISTORY \xe9"]
)
def test_broken_cards_pass_in_silence(write, card, capfd):
    content = (path := write()).read_bytes()
    start = content.index(b"TELESCOP")
    path.write_bytes(content[:start] + card.ljust(80) + content[start + 80 :])
    assert_array_equal(read(path).data, DATA)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.UVP", "a.fits", "a", "a.uvf.gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: content + bytes(100)])
def test_any_suffix_compression_or_padding_read_only(write, name, pack):
    path = write(TWO_IFS, name=name, tables=[frequency_table([0, 8e6])])
    path.write_bytes(content := pack(path.read_bytes()))
    path.chmod(0o444)
    assert read(path).data.size == 24
    assert path.read_bytes() == content


@pytest.mark.parametrize("where", ["plain", "before gzip", "after gzip"])
def test_truncation_anywhere_is_refused(write, where):
    path = write(TWO_IFS, tables=[source_table(SOURCES), frequency_table([0, 8e6])])
    whole = gzip.compress(path.read_bytes()) if where == "after gzip" else path.read_bytes()
    blocks = range(2880, len(whole), 2880)
    cuts = {*range(3, len(whole), len(whole) // 19), *blocks, *(n + 3 for n in blocks)}
    for cut in sorted(cuts | {len(whole) - 1}):
        path.write_bytes(gzip.compress(whole[:cut]) if where == "before gzip" else whole[:cut])
        assert "truncated" in refusal(path), cut


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weight": -1}, "flagged"),
        ({"parameters": {"BASELINE": 257}}, "autocorrelation"),
        ({"uvw": UVW[:0], "data": DATA[:0]}, "empty"),
        ({"stokes": (-3, -4)}, "Stokes I needs"),
        ({"axes": AXES[:4]}, "unphased"),
        ({"uvw": UVW[[0, 0, 0, 0]], "parameters": {"BASELINE": 258, "DATE": range(4)}}, "unphased"),
        ({"cards": {"RADESYS": "GAPPT"}}, "GAPPT"),
        ({"data": TWO_IFS}, "FQ table"),
        ({"data": TWO_IFS, "tables": [frequency_table([0, 1, 2])]}, "FQ table has 3"),
        ({"parameters": {"SOURCE": [1, 2, 1, 2]}}, "SU table"),
        ({"parameters": {"SOURCE": 1}, "cards": {"OBJECT": "MULTI"}}, "SU table"),
        ({"parameters": {"SOURCE": 9}, "tables": [source_table(SOURCES)]}, "source 9"),
        ({"parameters": {"WW": None}}, "no WW"),
        ({"parameters": {"BASELINE": None}}, "no BASELINE"),
        ({"cards": {"PTYPE1": "UU---NCP"}}, "NCP"),
        ({"cards": {"CTYPE4": "VELO"}}, "no FREQ"),
        ({"cards": {"CTYPE3": "BEAM"}}, "BEAM"),
        ({"cards": {"CRVAL4": 0.0}}, "0 Hz"),
        ({"cards": {"CRVAL4": None}}, "no frequency"),
        ({"cards": {"NAXIS3": None}}, "damaged"),
    ],
)
def test_unusable_uvfits_is_refused(write, options, cause):
    assert cause in refusal(write(**options))


def write_idi(path):
    table = fits.BinTableHDU.from_columns([fits.Column("FLUX", "E", array=[1.0])], name="UV_DATA")
    fits.HDUList([fits.GroupsHDU(), table]).writeto(path)


def write_broken_hdf5(path):
    pytest.importorskip("h5py")
    path.write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))


def write_measurement_set(path):
    pytest.importorskip("casacore")
    path.mkdir()
    (path / "table.dat").touch()


def write_archive(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.ms/table.dat"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_text("u,v,w\n" * 999), "not a FITS file"),
        (lambda path: path.write_bytes(b"\x1f\x8b" + bytes(99)), "damaged"),
        (write_broken_hdf5, "damaged"),
        (lambda path: fits.writeto(path, np.ones((4, 4))), "FITS image"),
        (lambda path: fits.PrimaryHDU().writeto(path), "no visibilities"),
        (write_idi, "FITS-IDI"),
        (write_measurement_set, "Measurement Set"),
        (write_archive, "tar archive"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, make, cause):
    make(path := tmp_path / "a.uvfits")
    assert cause in refusal(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.uvfits"):
        read(tmp_path / "absent.uvfits")


def test_memory_follows_the_samples_kept(write, monkeypatch):
    monkeypatch.setattr(random_groups, "BLOCK_BYTES", 2**16)
    uvw = np.random.default_rng(0).normal(size=(4000, 3))
    path = write(np.ones((4000, 1, 64, 2)), np.eye(64)[0, :, None], uvw)
    tracemalloc.start()
    vis = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert vis.data.size == 4000
    assert peak < path.stat().st_size / 3


def test_eht_matches_the_collaborations_own_reading(data):
    stem = data / "radio/visibilities/SR1_M87_2017_100_lo_hops_netcal_StokesI"
    vis = read(stem.with_suffix(".uvfits"))
    table = np.loadtxt(stem.with_suffix(".csv"), delimiter=",", usecols=range(3, 8))
    u, v, amplitude, phase, sigma = table.T
    assert_allclose(vis.uvw[:, :2], np.column_stack([u, v]), rtol=1e-5)
    assert_allclose(vis.data, amplitude * np.exp(1j * np.radians(phase)), rtol=1e-5)
    assert_allclose(vis.weight**-0.5, sigma, rtol=1e-5)


def test_mojave(data):
    vis = read(data / "radio/visibilities/mojave.uvfits")
    assert vis.data.size == 5946
    assert vis.weight.sum() ** -0.5 == pytest.approx(0.463e-3, abs=5e-7)
    assert np.average(vis.data.real, weights=vis.weight) == pytest.approx(1.5275, abs=5e-5)
    assert np.degrees(vis.phase_center) == pytest.approx([187.705930754, 12.3911232861])
    assert vis.header.bandwidth == 16e6
