"""The frameworks' part of `opdiff doctor`."""

import sys
import warnings
from typing import Any

from opdiff._frameworks import import_framework
from opdiff._refusal import SetUpError


def _paddle_devices(paddle: Any) -> list[str]:
    return [name for name in paddle.device.get_available_device() or [] if name != "cpu"]


def _torch_devices(torch: Any) -> list[str]:
    kind = torch.accelerator.current_accelerator()
    return [f"{kind}:{index}" for index in range(torch.accelerator.device_count())]


def main(arguments: list[str]) -> int:
    warnings.simplefilter("ignore")
    print(f"Python   {sys.version.split()[0]} ({sys.executable})")
    usable = set()
    for name, devices in (("paddle", _paddle_devices), ("torch", _torch_devices)):
        try:
            module = import_framework(name)
        except SetUpError as error:
            print(f"{name:<8} {str(error).removeprefix(name).strip()}")
            continue
        usable.add(name)
        print(f"{name:<8} {module.__version__}, on {', '.join(['cpu', *devices(module)])}")
    if "torch" not in usable:
        print("No case can run: PyTorch is the reference for Paddle's operators too.")
        return 2
    return 0
