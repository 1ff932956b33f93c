"""`decode_jpeg`, on an image that every decoder must turn into the same pixels.

Decoders may round the inverse DCT and the colour conversion differently, and encoders vary by
version. So the file is written here: baseline JPEG whose 8x8 blocks are flat, without subsampling.
"""

import io
import struct
from typing import Any

import numpy as np
import torch

from opdiff._ops.common import Tensor, demand
from opdiff._records.domains import Slot
from opdiff._records.record import op

_BLOCKS_DOWN, _BLOCKS_ACROSS = 3, 5
# (Cb, Cr) about 128 whose terms in R, G and B all lie within 0.1 of a whole number.
_CHROMA = np.array([(0, 0), (22, -5), (-22, 5), (26, -35), (-26, 35), (9, 25), (-9, -25)])
_MODES = {"unchanged": "RGB", "rgb": "RGB", "gray": "L"}


def _segment(marker: int, *payload: int) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + bytes(payload)


def _flat_block(change: int) -> str:
    """The bits of a change of level: its size in four bits, its digits, and "end of block"."""
    size = abs(change).bit_length()
    digits = format(change if change > 0 else change + 2**size - 1, f"0{size}b") if size else ""
    return f"{size:04b}{digits}0"


def _image(slot: Slot) -> Any:
    count = _BLOCKS_DOWN * _BLOCKS_ACROSS
    chroma = _CHROMA[slot.integers(0, len(_CHROMA), (count,))]
    levels = np.column_stack([slot.integers(-48, 48, (count,)), chroma])
    bits = "".join(map(_flat_block, np.diff(levels, axis=0, prepend=0).ravel().tolist()))
    bits += "1" * (-len(bits) % 8)
    size = struct.pack(">HH", _BLOCKS_DOWN * 8, _BLOCKS_ACROSS * 8)
    parts = [
        b"\xff\xd8",
        _segment(0xDB, 0, *[8] * 64),  # with this quantiser, a coefficient is a level
        _segment(0xC0, 8, *size, 3, 1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0),
        _segment(0xC4, 0x00, 0, 0, 0, 12, *[0] * 12, *range(12)),  # twelve sizes, four bits each
        _segment(0xC4, 0x10, 1, *[0] * 15, 0),  # "end of block" alone
        _segment(0xDA, 3, 1, 0, 2, 0, 3, 0, 0, 63, 0),
        int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\x00"),
        b"\xff\xd9",
    ]
    return np.frombuffer(b"".join(parts).ljust(slot.size, b"\0"), np.uint8)


def _decode_jpeg(x: Tensor, mode: str) -> Tensor:
    from PIL import Image  # Paddle depends on it, but need not be installed

    demand(mode in _MODES, f"unknown mode {mode!r}")
    image = Image.open(io.BytesIO(x.numpy().tobytes()))
    image.draft(_MODES[mode], image.size)
    return torch.from_numpy(np.atleast_3d(np.array(image))).movedim(2, 0)


op(
    "vision.ops.decode_jpeg",
    _decode_jpeg,
    x=_image,
    example='u8[400]; u8[400], mode="gray"',
    legal="x: u8[400..500]; mode: 'unchanged' | 'gray' | 'rgb'",
)
