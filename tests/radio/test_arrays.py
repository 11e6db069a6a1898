import astropy.units as units
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from astropy.coordinates import EarthLocation
from erfa import hd2ae
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist, pdist

from jaxuq.radio.arrays import Layout, meerkat_like, tracks, visible, vla_like, vlbi_like

ONE_METRE = 299_792_458.0  # the frequency at which uvw is in metres
ALWAYS = {"frequency": ONE_METRE, "min_elevation": -np.pi / 2}
angles = st.floats(-np.pi / 2, np.pi / 2)


def hour_angles(hours, samples):
    edges = np.linspace(-hours / 2, hours / 2, samples + 1) * np.pi / 12
    return (edges[1:] + edges[:-1]) / 2


def stations():
    longitude, latitude = [-155.5, -64.6, -119.7, -108.1], [19.8, 17.8, 48.1, 34.3]
    places = EarthLocation.from_geodetic(longitude, latitude, [3700, 0, 250, 2400])
    return places, units.Quantity(places.geocentric).T


@given(angles, angles)
def test_an_east_west_baseline_draws_an_ellipse(latitude, declination):
    layout = Layout([[0, 0], [100, 0]], latitude)
    uvw = tracks(layout, declination=declination, hours=24, samples=12, **ALWAYS)
    h = hour_angles(24, 12)
    ellipse = [np.cos(h), np.sin(declination) * np.sin(h), -np.cos(declination) * np.sin(h)]
    np.testing.assert_allclose(uvw.T, 100 * np.array(ellipse), atol=1e-10)


@given(angles, angles, st.floats(-3, 3))
def test_baselines_keep_their_length_and_w_points_at_the_source(latitude, declination, hour_angle):
    positions = np.random.default_rng(0).normal(0, 100, (2, 3))
    layout = Layout(positions, latitude)
    (uvw,) = tracks(layout, declination=declination, hour_angle=hour_angle, samples=1, **ALWAYS)
    azimuth, height = hd2ae(hour_angle, declination, latitude)
    source = [np.sin(azimuth) * np.cos(height), np.cos(azimuth) * np.cos(height), np.sin(height)]
    assert np.linalg.norm(uvw) == pytest.approx(pdist(positions)[0])
    assert uvw[2] == pytest.approx((positions[1] - positions[0]) @ source, abs=1e-9)


def test_at_the_zenith_uvw_is_east_north_up_in_wavelengths():
    layout = Layout([[0, 0, 0], [1, 2, 3]] * units.km, 30 * units.deg)
    uvw = tracks(layout, frequency=1.4 * units.GHz, declination=30 * units.deg, samples=1)
    assert uvw.dtype == np.float64
    np.testing.assert_allclose(uvw, np.array([[1e3, 2e3, 3e3]]) * 1.4e9 / ONE_METRE)


def test_geocentric_stations_follow_the_textbook_rotation():
    _, xyz = stations()
    uvw = tracks(Layout.from_geocentric(xyz), declination=0.4, samples=5, **ALWAYS)
    xyz = xyz.value
    h = hour_angles(8, 5)[:, None] - np.arctan2(*xyz.mean(axis=0)[1::-1])
    x, y, z = np.transpose([xyz[j] - xyz[i] for i in range(4) for j in range(i + 1, 4)])
    towards = np.cos(h) * x - np.sin(h) * y
    u = np.sin(h) * x + np.cos(h) * y
    v, w = np.cos(0.4) * z - np.sin(0.4) * towards, np.sin(0.4) * z + np.cos(0.4) * towards
    np.testing.assert_allclose(uvw, np.stack([u, v, w], axis=-1).reshape(-1, 3), atol=1e-6)


def test_each_station_has_its_own_horizon():
    places, xyz = stations()
    layout = Layout.from_geocentric(xyz)
    settings = {"declination": 0.2, "hours": 24, "samples": 200}
    h = hour_angles(24, 200)[:, None] + places.lon.rad - np.arctan2(*xyz.value.mean(axis=0)[1::-1])
    height = np.degrees(hd2ae(h, 0.2, places.lat.rad)[1])
    lowest = np.minimum(*(height[:, end] for end in np.triu_indices(4, 1))).ravel()
    mask = visible(layout, **settings)
    assert mask[lowest > 10.3].all() and not mask[lowest < 9.7].any() and 0.1 < mask.mean() < 0.5
    kept = tracks(layout, frequency=ONE_METRE, **settings)
    np.testing.assert_array_equal(kept, tracks(layout, **settings, **ALWAYS)[mask])


def test_compiled_tracks_keep_every_row_and_differentiate():
    layout, settings = vlbi_like(), {"declination": 0.2, "hours": 24.0}
    uvw = jax.jit(tracks)(layout, frequency=ONE_METRE, **settings)
    mask = jax.jit(visible)(layout, **settings)
    assert uvw.shape == (64 * 45, 3)
    np.testing.assert_allclose(uvw[mask], tracks(layout, frequency=ONE_METRE, **settings), atol=10)

    def power(positions):
        return jnp.sum(tracks(Layout(positions, 0.6), declination=0.2, samples=3, **ALWAYS) ** 2)

    positions = np.random.default_rng(0).normal(size=(5, 3))
    expected = 3 * 2 * 5 * (positions - positions.mean(axis=0))
    np.testing.assert_allclose(jax.jit(jax.grad(power))(positions), expected, atol=1e-4)


def test_vla_like_scales_as_a_whole():
    large, small = vla_like(), vla_like(1 * units.km)
    assert large.positions.shape == (27, 3) and pdist(large.positions).max() == pytest.approx(36e3)
    np.testing.assert_allclose(large.positions, 36 * small.positions)


@given(st.integers(0, 1000))
def test_seeded_layouts_follow_their_rules(seed):
    dishes = meerkat_like(seed).positions
    assert len(dishes) == 64 and (np.linalg.norm(dishes, axis=1) <= 500).sum() == 45
    assert pdist(dishes).min() >= 29 and 4e3 < pdist(dishes).max() <= 8e3
    globe = vlbi_like(seed).positions
    np.testing.assert_allclose(np.linalg.norm(globe + np.array([0, 0, 6371e3]), axis=1), 6371e3)
    assert len(globe) == 10 and 7.8e6 < pdist(globe).max() <= 8e6 and pdist(globe).min() < 5e5
    for make in (meerkat_like, vlbi_like):
        np.testing.assert_array_equal(make(seed).positions, make(seed).positions)
        assert not np.allclose(make(seed).positions, make(seed + 1).positions)


@pytest.mark.parametrize(("name", "make"), [("vlaa", vla_like), ("meerkat", meerkat_like)])
def test_built_in_layouts_resemble_the_real_arrays(data, name, make):
    xyz = np.loadtxt(data / f"radio/arrays/{name}.itrf.txt", usecols=(0, 1, 2))
    real, ours = Layout.from_geocentric(xyz), make()
    assert real.latitude == pytest.approx(ours.latitude, abs=1e-3)
    deciles = [np.quantile(pdist(a.positions), [0.1, 0.3, 0.5, 0.7, 0.9]) for a in (real, ours)]
    np.testing.assert_allclose(*deciles, rtol=0.35)


def test_geocentric_meerkat_matches_its_local_survey(data):
    xyz = np.loadtxt(data / "radio/arrays/meerkat.itrf.txt", usecols=(0, 1, 2))
    survey = np.loadtxt(data / "radio/arrays/meerkat.layout.txt")
    local = Layout.from_geocentric(xyz).positions
    # The two tables list the antennas in different orders, about different origins.
    gaps = cdist(local[:, :2] - local[:, :2].mean(axis=0), survey - survey.mean(axis=0))
    assert gaps.min(axis=0).max() < 2
    assert np.ptp(local[:, 2]) < 50


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"declination": -1.2}, "never rises"),
        ({"declination": 45}, "degrees"),
        ({"declination": np.nan}, "declination"),
        ({"min_elevation": 10}, "min_elevation"),
        ({"frequency": -1}, "frequency"),
        ({"frequency": 1 * units.kg}, "frequency"),
        ({"frequency": [1e9, 2e9]}, "single number"),
        ({"hours": -1}, "hours"),
        ({"samples": 0}, "samples"),
    ],
)
def test_bad_observations_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        tracks(vla_like(), **{"frequency": 1e9, "declination": 0.5} | settings)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Layout(np.zeros((1, 3)), 0), "two antennas"),
        (lambda: Layout(np.zeros((3, 5)), 0), "shape"),
        (lambda: Layout(np.full((2, 3), np.nan), 0), "finite"),
        (lambda: Layout(np.eye(3), 34), "degrees"),
        (lambda: Layout.from_geocentric(np.eye(3)), "surface"),
        (lambda: vla_like(0), "size"),
        (lambda: vlbi_like(size=2e7), "diameter"),
        (lambda: vlbi_like(stations=1), "stations"),
    ],
)
def test_bad_layouts_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
