import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from nnport import Builder, NnportError
from nnport.ir import Constant, MappedFile
from tests.harness import floats


def test_a_derived_weight_streams_without_a_whole_copy(tmp_path):
    weights = floats(64, 128, 1024)
    weights.tofile(tmp_path / "weights")
    mapped = MappedFile(tmp_path / "weights").constant(0, weights.nbytes, weights.dtype, weights.shape)
    b = Builder()
    tracemalloc.start()
    permuted = b.Reshape(b.Transpose(mapped, perm=[1, 0, 2]), [-1, 1024]).constant
    with (tmp_path / "written").open("wb") as file:
        file.writelines(permuted.chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tmp_path / "written").read_bytes() == weights.transpose(1, 0, 2).tobytes()
    assert peak < weights.nbytes / 2


def test_a_long_chain_of_derivations_does_not_recurse():
    b = Builder()
    value = b.constant(np.zeros(10_000, np.float32))
    for _ in range(2000):
        value = b.Add(b.Min(value, value), 1)
    assert (value.value == 2000).all()


def test_constants_are_immutable():
    with pytest.raises(ValueError, match="read-only"):
        Constant.of([1, 2]).array()[0] = 3


def test_equality_is_by_bytes():
    values = floats(10_000)
    changed = np.append(values[:-1], np.float32(7))
    assert Constant.of(values) == Constant.of(values.copy())
    assert Constant.of(values) != Constant.of(changed)
    assert Constant.of(0.0) != Constant.of(-0.0)


def test_narrow_types_are_packed_in_files():
    values = np.array([1, -2, 7], ml_dtypes.int4)
    packed = b"".join(Constant.of(values).chunks())
    assert packed == bytes([0xE1, 0x07])
    assert MappedFile(packed).constant(0, 2, values.dtype, [3]).array().tolist() == [1, -2, 7]


@pytest.mark.parametrize(("offset", "length", "message"), [(0, 6, "do not fit"), (4, 8, "past the end")])
def test_data_must_fit(offset, length, message):
    with pytest.raises(NnportError, match=message):
        MappedFile(bytes(8)).constant(offset, length, np.dtype("float32"), [2])


def test_constants_that_begin_alike_differ_in_their_hashes():
    """Or finding equal ones among them would compare each with every other."""
    assert len({hash(Constant.of(row)) for row in np.eye(500, dtype=np.float32)}) == 500


@pytest.mark.parametrize("shape", [(3, 3, 70, 33), (1, 1, 32, 100), (2, 1, 5, 40)])
def test_transposed_weights_are_written_in_row_major_order(shape):
    weights = floats(*shape).transpose(3, 2, 0, 1)
    assert b"".join(Constant.of(weights).chunks()) == weights.tobytes()
