"""Builds soft_clip.cc, loads it into Paddle and tells opdiff what it should compute."""

from pathlib import Path

import torch
from paddle.utils import cpp_extension

from opdiff import Range, op

HERE = Path(__file__).parent
BUILD = HERE / "build"

BUILD.mkdir(exist_ok=True)
cpp_extension.load("soft_clip", [str(HERE / "soft_clip.cc")], build_directory=str(BUILD))

op(
    "custom.soft_clip",
    # _run_custom_op returns a list, even of one tensor.
    lambda x, limit: [limit * torch.tanh(x / limit)],
    x=Range(-6, 6),
    example="f32[4,5], 2.0",
)
