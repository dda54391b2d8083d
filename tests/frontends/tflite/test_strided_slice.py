"""STRIDED_SLICE where it is not TensorFlow's: with lengths for ends, and at the edges."""

import numpy as np
import pytest

from tests.frontends.tflite.building import Tensor, const, options, single
from tests.harness import DEFAULT, floats, ints

X = floats(4, 5)
FORMS = ["constant", "integers", "open shape", "begin at run time", "all at run time"]


def sliced(begin, end, strides, form="constant", **fields):
    """XNNPACK takes only floats or quantized data with constant bounds, so the other forms reach the plain kernel."""
    x = Tensor(ints(4, 5, high=999) if form == "integers" else X)
    x.stored = {"shapeSignature": [-1, -1]} if form in ("open shape", "all at run time") else {}
    variable = {"begin at run time": 1, "all at run time": 3}.get(form, 0)
    bounds = [np.int32(each) if at < variable else const(each) for at, each in enumerate([begin, end, strides])]
    return single("STRIDED_SLICE", [x, *bounds], options("StridedSlice", **fields), x.value.dtype)


LENGTHS = {
    "up to the end": ([1, -2], [2, 2], [1, 1], {}),
    "with a stride": ([-3, -5], [3, 5], [2, 2], {}),
    "backwards from past the end": ([9, -1], [-2, -3], [-1, -2], {}),
    "from before the first": ([-9, 1], [3, 2], [2, 1], {}),
    "masked begin": ([2, -1], [2, 3], [1, 1], {"beginMask": 3}),
    "masked begin backwards": ([0, 1], [-2, -3], [-1, -1], {"beginMask": 3}),
    "removed axis": ([-1, -2], [1, 2], [1, 1], {"shrinkAxisMask": 1}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", LENGTHS)
def test_offset(name, form):
    *bounds, masks = LENGTHS[name]
    sliced(*bounds, form, offset=True, **masks).check()


@pytest.mark.parametrize("form", ["constant", "begin at run time"])
def test_offset_with_a_new_axis_or_an_ellipsis(form):
    sliced([-2, 0, -3], [2, 1, 3], [1, 1, 1], form, offset=True, newAxisMask=2).check()
    sliced([0, -2], [4, 2], [1, 1], form, offset=True, ellipsisMask=1).check()


@pytest.mark.parametrize("form", FORMS[:3])
def test_offset_with_an_end_mask(form):
    model = sliced([-3, -2], [3, 2], [1, 1], form, offset=True, endMask=1)
    if form == "open shape":  # The plain kernel would need the length to be the rest of the axis.
        model.check([floats(6, 7)], kernels=[DEFAULT])
    model.check()


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize(("begin", "masks"), [([2, 1], {"beginMask": 1}), ([-9, 1], {})], ids=["masked", "too low"])
def test_begin_of_a_removed_axis(begin, masks, offset):
    sliced(begin, [3, 3], [1, 1], shrinkAxisMask=1, offset=offset, **masks).check()


UNDEFINED = {
    "does not fit": sliced([3, 0], [4, 2], [1, 1], "integers", offset=True),
    "a length of -4 from 3": sliced([3, 0], [-4, 2], [-1, 1], offset=True),
    "a length and an end mask": sliced([1, 0], [2, 2], [1, 1], "begin at run time", offset=True, endMask=2),
    "a length for each axis": sliced([1], [2], [1], offset=True),
    "whole length": sliced([0, 1], [0, 2], [1, 1], offset=True, ellipsisMask=1),
    "kernels disagree": sliced([-6, 0], [3, 2], [1, 1], offset=True),
    "ends at 0": sliced([0, 2], [4, 0], [1, 1]),
    "negative stride": sliced([2, 0], [0, 5], [-1, 1], shrinkAxisMask=1),
    "element 4 of 4": sliced([4, 0], [5, 5], [1, 1], shrinkAxisMask=1),
    "stands for no axis": sliced([1, 0, 1], [3, 0, 3], [1, 1, 1], ellipsisMask=2),
    "several ellipses": sliced([0, 0], [0, 0], [1, 1], ellipsisMask=3),
}


@pytest.mark.parametrize("reason", UNDEFINED)
def test_slice_without_one_meaning_is_refused(reason):
    UNDEFINED[reason].check_refused(reason)
