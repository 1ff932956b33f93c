"""A plugin: `paddle.resident(x, file)` adds its worker's id and resident pages to the file."""

import os
from pathlib import Path
from typing import Any

from opdiff import op


def resident(x: Any, file: str) -> Any:
    with open(file, "a") as log:
        print(os.getpid(), Path("/proc/self/statm").read_text().split()[1], file=log)
    return x + 1


op("resident", lambda x, file: x + 1, invoke=resident)
