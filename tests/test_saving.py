import collections
import dataclasses
import functools
import io
import json
import os
import pickle
import re
import sys
import zipfile
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp
from jax.tree_util import Partial
from problems import KEY, Dirty

import jaxuq as uq
from jaxuq.core.registry import CLASSES, storable
from jaxuq.saving import load, names, save

STORED = Path(__file__).parent / "stored" / "version1.jaxuq"
SKY = np.arange(12, dtype=np.float32).reshape(3, 4) / 4


@uq.pytree
class Box:
    content: object
    label: object = uq.static(default=("plain", 1))
    extras: list = dataclasses.field(default_factory=list)


def weighted(weights, x, power=1):
    return weights * x**power


@pytest.fixture
def path(tmp_path):
    return tmp_path / "value"


@pytest.fixture(scope="module")
def stored():
    return load(STORED)


def round_trip(path, value, **options):
    save(path, value, overwrite=True)
    return load(path, **options)


def refused(path, cause):
    return pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{cause}")


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert type(a) is type(b)
        if hasattr(a, "dtype"):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            assert np.asarray(a).tobytes() == np.asarray(b).tobytes()
            assert getattr(a, "weak_type", None) == getattr(b, "weak_type", None)
        else:
            assert repr(a) == repr(b)


def forge(path, tree, members=(), compression=zipfile.ZIP_STORED, **manifest):
    """Write the format independently of `save`, with right checksums."""
    manifest = {"version": 1, "tree": tree, "arrays": [{"kind": "numpy"}] * len(members)} | manifest
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.comment = b"jaxuq crc32 00000000"
        archive.writestr("jaxuq.json", json.dumps(manifest))
        for index, member in enumerate(members):
            archive.writestr(f"{index}.npy", member)
    body = buffer.getvalue()[:-8]
    path.write_bytes(body + b"%08x" % zlib.crc32(body))
    return path


def test_a_file_of_version_1_still_opens(stored):
    """Never write that file again: users hold others like it."""
    obs, method = stored["compressed"], stored["calibrated"]
    assert (obs.shape, obs.dof, obs.nonnegative) == ((3, 4), 16, True)
    assert obs.chi2(SKY) == pytest.approx(2, rel=1e-4)
    assert obs.bank.images.shape == (4, 3, 4)
    assert "(20 were used)" in str(method.guarantee)
    assert method.guarantee.edges == (3.0,)
    bars = method(KEY, obs)
    assert bars.status.ok
    assert bars.center[2, 3] == pytest.approx(2.536, rel=1e-2)
    assert method.adjustment.scales.tolist() == pytest.approx([13.462887] * 2)
    assert stored["flux"](SKY) == 16.5
    assert stored["default"].reconstructor.func is uq.reconstruct
    assert_same(stored["plain"], [None, True, 2, -np.inf, 1j, "é", (np.int8(3),), np.ones(2)])


def test_a_loaded_observation_gives_the_same_answers(path):
    operator = uq.MaskedFourier(SKY < 2)
    obs = uq.Measurements(operator, np.arange(8) * 1j, 4.0).compress(KEY, draws=4)
    loaded = round_trip(path, obs, like=obs)
    assert_same(loaded, obs)
    assert loaded.chi2(SKY) == obs.chi2(SKY)
    assert_same(loaded.simulate(KEY, SKY), obs.simulate(KEY, SKY))


def test_a_loaded_calibration_gives_the_same_intervals_and_does_not_recompile(path, stored):
    obs, target = stored["compressed"], Partial(weighted, jnp.asarray(SKY + 1))
    method = uq.Spread(uq.Bootstrap(Dirty(), draws=2, transforms=()), target=target)
    method = uq.calibrate(KEY, method, obs, [SKY] * 12)
    loaded = round_trip(path, method, functions=[weighted], like=method)
    assert_same(loaded, method)
    assert_same(loaded(KEY, obs), method(KEY, obs))
    assert str(loaded.guarantee) == str(method.guarantee)
    traces = []
    compiled = jax.jit(lambda method: traces.append(method))
    compiled(method), compiled(loaded)
    assert len(traces) == 1


SETTINGS = st.none() | st.booleans() | st.integers() | st.text() | st.floats(allow_nan=False)
SHAPES = hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
NUMBERS = hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.floating_dtypes()
LEAVES = st.one_of(
    SETTINGS,
    st.floats(),
    st.complex_numbers(),
    hnp.arrays(NUMBERS | hnp.complex_number_dtypes(), SHAPES),
    hnp.arrays(st.sampled_from(["?", "u1", "i4", "f4", "c8"]), SHAPES).map(jax.device_put),
)
TREES = st.recursive(
    LEAVES,
    lambda trees: st.one_of(
        st.lists(trees),
        st.lists(trees).map(tuple),
        st.dictionaries(st.text(), trees),
        st.dictionaries(st.integers(), trees),
        st.builds(Box, trees, SETTINGS | st.tuples(SETTINGS, st.tuples(SETTINGS))),
    ),
    max_leaves=8,
)


@given(st.lists(TREES, min_size=3, max_size=3))
def test_random_trees_come_back(tmp_path_factory, tree):
    loaded = round_trip(tmp_path_factory.getbasetemp() / "tree", tree, like=tree)
    assert_same(loaded, tree)
    assert hash(jax.tree.structure(loaded)) == hash(jax.tree.structure(tree))


def test_awkward_values_come_back(path):
    numbers = [np.nan, -np.inf, -0.0, 10**30, complex(np.inf, np.nan), np.float64(2), np.True_]
    arrays = [SKY.T, SKY[::2], SKY.astype(jnp.bfloat16), np.zeros((0, 2)), np.array(1j)]
    on_device = jax.device_put([1.5, 2, np.float32(1), SKY.astype(jnp.bfloat16), SKY[:0]])
    value = {"class": numbers, "array": arrays, "dict": on_device}
    assert_same(round_trip(path, value), value)
    assert round_trip(path, KEY) == KEY
    assert round_trip(path, None) is None


def test_visibilities_keep_their_header(path):
    header = uq.radio.Header(frequency=1e9, correlations=("RR", "LL"))
    vis = uq.radio.Visibilities(np.ones((2, 3)), [1, 2j], 1.0, (0.1, 0.2), header)
    assert_same(round_trip(path, vis), vis)


def test_double_precision_is_never_truncated(path):
    with jax.enable_x64(True):
        third = jax.device_put(np.array([1 / 3]))
        assert_same(round_trip(path, third), third)
    with jax.enable_x64(False), refused(path, "float64.*jax_enable_x64"):
        load(path)


def test_loading_compiles_nothing_and_is_concrete_in_a_trace(path, caplog):
    save(path, jax.device_put([np.ones((7, 13), np.float32), 2.0]))
    with jax.log_compiles():
        load(path)
    assert "Compiling" not in caplog.text
    assert jax.jit(lambda x: x * np.asarray(load(path)[0]).sum())(1.0) == 91


def test_functions_come_back_by_name(path):
    value = uq.Spread(uq.Bootstrap(uq.reconstruct), target=jnp.sum), Box(1, jax.nn.relu)
    assert_same(round_trip(path, value), value)
    save(path, Box(Partial(weighted, 2.0, power=3)), overwrite=True)
    with refused(path, r"value.content is the function .*weighted.*functions=\[weighted\]"):
        load(path)
    assert load(path, functions=[weighted]).content(2.0) == 16
    with pytest.raises(TypeError, match="list of functions"):
        load(path, functions=["weighted"])


def test_every_known_function_exists(path):
    for module, known in names.KNOWN.items():
        for name in known.split():
            assert callable(load(forge(path, {"function": f"{module}.{name}"})))


def test_what_a_script_saved_loads_when_the_script_is_imported(path):
    forge(path, {"class": "__main__.Box", "fields": {"content": {"function": "__main__.weighted"}}})
    assert_same(load(path, functions=[weighted]), Box(weighted))


def test_library_classes_cannot_share_a_name():
    with pytest.raises(TypeError, match="namesake"):
        storable(type("Compressed", (), {"__module__": "jaxuq.elsewhere"}))
    assert CLASSES["jaxuq.Compressed"] is uq.Compressed


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"class": "jaxuq.Positive", "fields": {"prior": None, "age": 1}}, "unknown field age"),
        ({"class": "jaxuq.GaussianPrior", "fields": {}}, "mismatched.*lacks the field variance"),
        ({"class": "jaxuq.Future", "fields": {}}, "jaxuq.Future.*upgrade"),
        ({"class": "this.Absent", "fields": {}}, "this.Absent; define or import"),
        ({"function": "this.absent"}, "function this.absent"),
        ({"function": "jaxuq.save"}, "function jaxuq.save"),
        ({"function": "jax.numpy.save"}, "function jax.numpy.save"),
        ({"array": 0}, "damaged"),
        ({"dict": [[[], 1]]}, "damaged"),
        ({"partial": 1, "args": [], "keywords": {"dict": []}}, "damaged"),
        ({}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(path, tree, cause):
    with refused(path, cause):
        load(forge(path, tree))
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("like", "cause"),
    [
        (Box({"w": SKY.T}), r"content\['w'\] is float32\[3, 4\], but .* float32\[4, 3\]"),
        (Box({"w": SKY > 0}), r"template has bool\[3, 4\]"),
        (Box({"v": SKY}), "content is a dict of 'w', but the template has a dict of 'v'"),
        (Box({"w": SKY}, "other"), "value.label is .*, but the template has other"),
        (Box({"w": SKY}, extras=[1]), "extras is a list of 0"),
        (Dirty(), "value is a Box, but the template has a Dirty"),
    ],
)
def test_a_template_says_where_the_file_differs(path, like, cause):
    with refused(path, f"mismatched.*{cause}"):
        round_trip(path, Box({"w": SKY}), like=like)


def test_a_template_may_be_abstract(path):
    value = Box([SKY, 0.5, KEY, Partial(jnp.sum)])
    round_trip(path, value, like=jax.eval_shape(lambda: value))


def test_any_flipped_byte_and_any_truncation_is_noticed(path):
    save(path, np.arange(2))
    good = path.read_bytes()
    for i in range(len(good)):
        for bad in (good[:i], good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :]):
            path.write_bytes(bad)
            with refused(path, "damaged"):
                load(path)


def test_other_files_are_refused(path):
    with pytest.raises(FileNotFoundError, match="value"):
        load(path)
    arrays = io.BytesIO()
    np.savez(arrays, sky=SKY)
    for content in (b"text", pickle.dumps([1]), arrays.getvalue()):
        path.write_bytes(content)
        with refused(path, "not a jaxuq file"):
            load(path)
    with refused(path, "newer format version 2"):
        load(forge(path, None, version=2))
    with refused(path, "compressed"):
        load(forge(path, None, compression=zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    ("descr", "shape", "cause"), [("<f8", (2**50,), "claims a size"), ("|O", (1,), "numbers")]
)
def test_huge_and_pickled_arrays_are_refused_unread(path, descr, shape, cause):
    member, header = io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member, header)
    with refused(path, cause):
        load(forge(path, {"array": 0}, [member.getvalue() + bytes(8)]))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({1}, "unsupported type set"),
        (collections.namedtuple("Pair", "a b")(1, 2), "unsupported type Pair"),
        (np.ma.masked_array([1]), "unsupported type MaskedArray"),
        (np.array([None]), "unsupported dtype object"),
        ({1: 1, "a": 2}, "cannot be sorted"),
        (Partial(lambda x: x), "top of a module"),
        (Partial(functools.partial(jnp.sum, axis=0)), "top of a module"),
        (Partial(jax.grad(weighted)), "top of a module"),
        (Dirty().__call__, "top of a module"),
    ],
)
def test_what_cannot_be_stored_is_refused(path, value, cause):
    with refused(path, rf"value.content\[0\] .*{cause}"):
        save(path, Box([value]))
    assert not list(path.parent.iterdir())


def test_traced_and_circular_values_are_refused(path):
    with refused(path, "value.content is traced"):
        jax.eval_shape(lambda x: save(path, Box(x)), SKY)
    circle = []
    circle.append(circle)
    with refused(path, "holds itself"):
        save(path, circle)


def test_saving_writes_exactly_the_path_and_the_same_bytes(tmp_path):
    first, second = tmp_path / "new" / "folder" / "model", tmp_path / "model.v1"
    save(str(first), {"a": SKY, "b": 1})
    save(second, {"b": 1, "a": np.asfortranarray(SKY)})
    assert first.read_bytes() == second.read_bytes()
    assert {p.name for p in tmp_path.rglob("*")} == {"new", "folder", "model", "model.v1"}
    with np.load(first) as opened:
        np.testing.assert_array_equal(opened["0"], SKY)


def test_saving_never_harms_what_is_there(path, monkeypatch):
    save(path, 1)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(path, 2)
    with pytest.raises(IsADirectoryError):
        save(path.parent, 2, overwrite=True)
    with pytest.raises(NotADirectoryError):
        save(path / "inside", 2, overwrite=True)

    def fail(descriptor):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        save(path, 2, overwrite=True)
    assert load(path) == 1
    assert list(path.parent.iterdir()) == [path]
