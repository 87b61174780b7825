import struct
import sys
import time
import zlib
from pathlib import Path

import h5py
import matio
import numpy as np
import pandas as pd
import pymatreader
import pytest
import scipy.io
import scipy.sparse

from soslasso.formats import matlab, matlab_worker
from soslasso.formats.arrays import read_matrix
from soslasso.formats.matlab import read_variable, write_records
from tests.damage import count_refusals

# SciPy ships files that MATLAB 5 to 7.4 wrote, in both byte orders.
MATLAB_WRITTEN = Path(scipy.io.__file__).parent / "matlab/tests/data"
KINDS = "double|matrix|3dmatrix|minus|sparse|string|stringarray|onechar|unicode|cell|cellnest|structarr"
RECORDS = [
    {
        "n": 1,
        "name": "é1",
        "w": np.arange(3.0),
        "on": np.array([True, False]),
        "in": {"none": np.zeros((0, 3))},
    },
    {"n": 2, "name": "", "w": np.ones((2, 900)), "on": False, "in": {"none": np.zeros((0, 0))}},
]


def assert_same(ours, theirs):
    """`theirs` is what `scipy.io.loadmat` gives."""
    if scipy.sparse.issparse(theirs):
        np.testing.assert_array_equal(ours, theirs.toarray(), strict=False)
    elif theirs.dtype.names:
        for record, other in zip(ours, theirs.ravel("F"), strict=True):
            assert tuple(record) == theirs.dtype.names
            for key in record:
                assert_same(record[key], other[key])
    elif theirs.dtype.kind == "O":
        assert ours.shape == theirs.shape
        for item, other in zip(ours.flat, theirs.flat, strict=True):
            assert_same(item, other)
    elif theirs.dtype.kind == "U":
        assert [row.rstrip() for row in np.ravel(ours)] == [row.rstrip() for row in theirs]
    else:
        assert ours.shape == theirs.shape
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("pattern", [*(f"test{kind}_[5-7]*" for kind in KINDS.split("|")), "logical_sparse*"])
def test_agrees_with_scipy_on_files_from_matlab(pattern):
    if not (files := list(MATLAB_WRITTEN.glob(pattern))):
        pytest.skip("SciPy was installed without its test data")
    for file in files:
        assert_same(read_variable(file), scipy.io.loadmat(file, spmatrix=False)[scipy.io.whosmat(file)[0][0]])


def test_a_column_of_characters_is_text(tmp_path):
    scipy.io.savemat(file := tmp_path / "column.mat", {"name": np.array(list("a b"))})
    assert read_variable(file) == "a b"


def test_a_v73_file_from_matlab():
    if not (file := MATLAB_WRITTEN / "testhdf5_7.4_GLNX86.mat").exists():
        pytest.skip("SciPy was installed without its test data")
    np.testing.assert_allclose(read_variable(file), [np.linspace(0, 2 * np.pi, 9)], strict=True)


def test_both_versions_of_the_example_agree(shared):
    old, new = (read_variable(shared / "wisc/example" / name) for name in ("metadata.mat", "metadata_v73.mat"))
    np.testing.assert_equal(new, old)
    assert read_variable(shared / "wisc/example/s03.mat", "X").shape == (90, 1947)


def test_published_files(shared):
    folder = shared / "data/more/similarity"
    for file in [*folder.glob("*.mat"), shared / "wisc/real/metadata_rsa_demo.mat"]:
        for name, *_ in scipy.io.whosmat(file):
            assert_same(read_variable(file, name), scipy.io.loadmat(file, spmatrix=False)[name])


@pytest.fixture(params=["v7", "v7.3"])
def written(request, tmp_path, monkeypatch):
    if request.param == "v7.3":
        monkeypatch.setattr(matlab, "_V5_BYTES", 0)
    write_records(file := tmp_path / "records.mat", "r", RECORDS)
    assert h5py.is_hdf5(file) == (request.param == "v7.3")
    return file


def test_written_records_are_read_by_us_and_by_pymatreader(written):
    first, second = read_variable(written, "r")
    assert (first["name"], second["name"], first["n"].tolist()) == ("é1", "", [[1.0]])
    assert (first["w"].shape, second["w"].shape, first["on"].dtype) == ((3, 1), (2, 900), bool)
    assert first["in"][0]["none"].size == 0
    theirs = pymatreader.read_mat(written)["r"]
    assert (theirs["n"], theirs["name"][0]) == ([1.0, 2.0], "é1")
    np.testing.assert_array_equal(theirs["w"][1], np.ones((2, 900)))


def test_damaged_files(written):
    assert count_refusals(read_variable, written) > 20


def test_damaged_uncompressed_files_never_crash_the_caller(tmp_path, capfd):
    cells = np.array([np.arange(2), "a"], dtype=object)
    value = {"text": "abc", "cells": cells, "sparse": scipy.sparse.eye(3).tocsc(), "in": {"on": [True]}}
    scipy.io.savemat(file := tmp_path / "plain.mat", {"value": value})
    assert count_refusals(read_variable, file, 600) > 100
    assert not capfd.readouterr().err


def test_a_crash_is_noticed_after_the_worker_has_idled_out(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab_worker, "_IDLE_SECONDS", 0.2)
    matlab_worker._worker.cache_clear()
    scipy.io.savemat(file := tmp_path / "x.mat", {"x": np.eye(2)})
    read_variable(file)
    time.sleep(0.6)
    raw = file.read_bytes()
    file.write_bytes(raw[:176] + b"\xc8\x07" + raw[178:])  # no such type of element
    with pytest.raises(ValueError, match="damaged"):
        read_variable(file)


def test_a_sparse_matrix_with_a_row_out_of_range(tmp_path):
    scipy.io.savemat(file := tmp_path / "sparse.mat", {"S": scipy.sparse.csc_array(([1.0], ([77], [0])), (99, 1))})
    file.write_bytes(file.read_bytes().replace(struct.pack("<i", 77), struct.pack("<i", 100)))
    with pytest.raises(ValueError, match="damaged"):
        read_variable(file)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no timer of CPU time")
def test_damage_on_which_hdf5_never_returns(tmp_path, monkeypatch):
    matio.save_to_mat(file := tmp_path / "x.mat", {"r": {"abc": 1.0, "de": "x"}})
    read_variable(file)
    raw = bytearray(file.read_bytes())
    raw[raw.index(b"GCOL") + 24] = 0  # the size of the first field name, in the global heap
    file.write_bytes(raw)
    monkeypatch.setattr(matlab_worker, "_SPARE_SECONDS", 0)
    with pytest.raises(ValueError, match="damaged"):
        read_variable(file)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_objects_are_skipped_and_never_called_damage(tmp_path, version):
    table = pd.DataFrame({"a": [1.0, 2.0]})
    matio.save_to_mat(file := tmp_path / "x.mat", {"T": table, "s": {"T": table, "n": 2.0}}, version=version)
    np.testing.assert_equal(read_variable(file, "s"), [{"T": None, "n": [[2.0]]}])
    with pytest.raises(ValueError, match=r"holds a table or another object|must be an array of real numbers"):
        read_matrix(file, "T")


@pytest.mark.parametrize(
    "write",
    [
        lambda file: scipy.io.savemat(file, {"X": np.eye(9)}, format="4"),
        lambda file: np.savetxt(file, np.eye(9), header="Created by Octave"),
        lambda file: h5py.File(file, "w").close(),
    ],
)
def test_other_formats_named_mat_are_not_called_damaged(tmp_path, write):
    write(file := tmp_path / "x.mat")
    with pytest.raises(ValueError, match="not a MATLAB file of version 5 or later"):
        read_variable(file)


def test_choosing_a_variable(tmp_path):
    scipy.io.savemat(file := tmp_path / "two.mat", {"X": np.eye(2), "z": 1j})
    assert read_variable(file, "X").tolist() == [[1, 0], [0, 1]]
    for name, message in [("z", "complex numbers"), ("Y", "no variable 'Y'. It holds 'X', 'z'")]:
        with pytest.raises(ValueError, match=message):
            read_variable(file, name)
    scipy.io.savemat(file, {"X": 1, "z": 2})
    with pytest.raises(ValueError, match="say which"):
        read_variable(file)


def test_v5_sizes_are_checked_before_allocating(tmp_path):
    scipy.io.savemat(file := tmp_path / "big.mat", {"c": np.array([1, "a"], dtype=object)})
    raw = file.read_bytes()
    for rows in [10**6, 100] if sys.platform == "linux" else [10**6]:
        file.write_bytes(raw[:160] + struct.pack("<ii", rows, 10**6) + raw[168:])
        with pytest.raises(ValueError, match=r"damaged.*MemoryError"):
            read_variable(file)
    bomb = zlib.compress(raw[128:] + bytes(10**7))
    file.write_bytes(raw[:128] + struct.pack("<II", 15, len(bomb)) + bomb)
    with pytest.raises(ValueError, match="damaged"):
        read_variable(file)


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("shape", [(1, 2), (2, 1)])
def test_cells_and_matrices_keep_their_shape(tmp_path, version, shape):
    """One set in two subjects is not two sets in one. pymatreader gives the same list for both."""
    cells = np.array([np.ones((2, 1)), np.ones((3, 1)), None], object)[:2].reshape(shape)
    variables = {"G": cells, "X": np.ones(shape), "S": scipy.sparse.csc_array(np.ones(shape))}
    matio.save_to_mat(file := tmp_path / "x.mat", variables, version=version)
    assert [read_variable(file, name).shape for name in variables] == [shape] * 3


def vast(file):
    file.create_dataset("X", (10**6, 10**6), float, chunks=(9, 9))


def loop(file):
    cell = file.create_dataset("X", (1, 1), h5py.ref_dtype)
    cell[0, 0], cell.attrs["MATLAB_class"] = cell.ref, np.bytes_("cell")


def unknown_class(file):
    file.create_dataset("X", data=[[1]]).attrs["MATLAB_class"] = np.bytes_("int128")


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (vast, "damaged.*MemoryError"),
        (loop, "damaged"),
        (unknown_class, r"x\.mat: MATLAB class .*int128.* not supported"),
        (lambda file: file.update(X=h5py.ExternalLink("other.mat", "/X")), "another file"),
        (lambda file: file.create_dataset("X", (1,), float, external="other"), "another file"),
    ],
)
def test_v73_refusals(tmp_path, add, message):
    matio.save_to_mat(path := tmp_path / "x.mat", {"n": 1.0})
    with h5py.File(path, "r+") as file:
        add(file)
    with pytest.raises(ValueError, match=message):
        read_variable(path, "X")


def test_v73_names_its_extra(tmp_path, monkeypatch):
    matio.save_to_mat(file := tmp_path / "x.mat", {"n": 1.0})
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setattr(matlab, "read_in_worker", lambda read, *arguments: read(*arguments))
    with pytest.raises(ImportError, match=r"\.\[wisc\]"):
        read_variable(file)
