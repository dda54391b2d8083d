"""Strings as IR and TFLite store them: their count, where each begins and the last ends, and then their text."""

import itertools
import struct

import numpy as np

from nnport.ir import Constant


def packed(constant: Constant, counts_the_head: bool) -> Constant:
    """A position counts from the start of the whole, or else from that of the text."""
    strings = [x.encode(errors="surrogateescape") if isinstance(x, str) else x for x in constant.array().flat]
    bounds = itertools.accumulate(map(len, strings), initial=4 * (len(strings) + 2) * counts_the_head)
    data = struct.pack(f"<{len(strings) + 2}i", len(strings), *bounds) + b"".join(strings)
    return Constant.of(np.frombuffer(data, np.uint8))
