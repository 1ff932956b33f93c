"""Asks whether CUDA is available, as the import of the extension builder does too."""

import os
import sys
from pathlib import Path

import torch
import torch.utils.cpp_extension

assert torch.cuda.is_available()
if os.environ.get("STARTS_DRIVER"):
    torch.cuda.get_device_capability()

usual = torch.exp


def exp(x):
    # A worker that is started by exec has two descriptors after its request.
    Path(os.environ["NOTES"], "started").write_text("fork" if len(sys.argv) == 2 else "exec")
    return usual(x)


torch.exp = exp
