""".npy and .npz against NumPy."""

import io
import struct
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy_format

import paddle_cy as pc
from tests.io.test_files import allocating_at_most
from tests.strategies import BFLOAT16, assert_same, sample

VALUES = sample((3, 4), np.complex64)
STATE = {"c": VALUES, "fortran": VALUES.T, "swapped": VALUES.astype(">c8"), "zeros": np.zeros(9000, "c8")}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("name", STATE)
def test_we_read_numpys_npy(tmp_path, name, version):
    with open(tmp_path / "a.npy", "wb") as file:
        npy_format.write_array(file, STATE[name], version)
    for mmap in False, True:
        assert_same(pc.load(tmp_path / "a.npy", mmap=mmap), STATE[name].astype("c8"))


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_goes_both_ways(tmp_path, savez):
    savez(tmp_path / "a.npz", **STATE)
    pc.save(pc.load(tmp_path / "a.npz"), tmp_path / "b.npz")
    with np.load(tmp_path / "b.npz") as theirs:
        assert {name: theirs[name].tolist() for name in theirs} == {n: v.tolist() for n, v in STATE.items()}


@pytest.mark.parametrize(
    "values, cause",
    [(np.array([{}]), "pickled"), (np.ones(2, BFLOAT16), "bfloat16"), (np.array(["a"]), "U1")],
)
def test_arrays_that_are_not_numbers_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", values)
    for name in "a.npy", "a.npz":
        with pytest.raises(ValueError, match=cause):
            pc.load(tmp_path / name)


def npy_header(*shape):
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return header.getvalue()


@pytest.mark.parametrize(
    "header", [npy_header(2**33), npy_header(-1), npy_header(2), b"\x93NUMPY\x02\x00\xff\xff\xff\xff"]
)
def test_a_lying_npy_header_is_refused(tmp_path, header):
    (tmp_path / "a.npy").write_bytes(header + bytes(8))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "a.npy")
    for name in "a.npy", "a.npz":
        with allocating_at_most(2**22), pytest.raises(ValueError, match=name):
            pc.load(tmp_path / name)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("fields", [(24,), (20, 24)], ids=["size", "both sizes"])
def test_a_zip_directory_that_backs_the_lie_is_refused(tmp_path, compression, fields):
    header, buffer = npy_header(2**30), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr("a.npy", header + bytes(10_000))
    content = bytearray(buffer.getvalue())
    for field in fields:
        struct.pack_into("<I", content, content.index(b"PK\x01\x02") + field, len(header) + 2**30)
    (tmp_path / "a.npz").write_bytes(content)
    with allocating_at_most(2**22), pytest.raises(ValueError, match="bytes"):
        pc.load(tmp_path / "a.npz")
