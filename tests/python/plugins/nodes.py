"""For a cluster whose nodes each have a NODE_NAME and share the folder NODE_LOGS."""

import os
import time
from pathlib import Path

import torch

from opdiff import op

NAME = os.environ.get("NODE_NAME", "driver")
LOGS = Path(os.environ["NODE_LOGS"])

if (LOGS / f"{NAME}.is-another-build").exists():
    torch.__version__ = "0.0.1"


def logged(x):
    with open(LOGS / f"{NAME}.log", "a") as log:
        print(x.numel(), file=log)
    if (LOGS / f"{NAME}.hangs").exists():
        (LOGS / f"{NAME}.hung").write_text(str(x.numel()))
        time.sleep(600)
    # The run lasts until the test has seen enough.
    while x.numel() % 10 == 0 and (LOGS / "hold").exists():
        time.sleep(0.01)
    return torch.tanh(x) * (1.01 if x.numel() % 25 == 0 else 1)


op("torch.logged", torch.tanh, invoke=logged)
