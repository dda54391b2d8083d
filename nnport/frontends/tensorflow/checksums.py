"""The checksum of a checkpoint's tensors and of its index's blocks."""

from collections.abc import Iterable

import google_crc32c


def masked_crc32c(chunks: Iterable[bytes | memoryview]) -> int:
    """TensorFlow stores a CRC rotated and shifted, as LevelDB does."""
    crc = 0
    for chunk in chunks:
        crc = google_crc32c.extend(crc, bytes(chunk))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
