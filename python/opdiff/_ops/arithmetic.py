"""Element-wise arithmetic."""

import torch

from opdiff._ops.common import POSITIVE
from opdiff._records import op

op("abs", torch.abs)
op("tanh", torch.tanh)
op("log", torch.log, x=POSITIVE)
op("add", lambda x, y, alpha=1: x + y if alpha == 1 else x + alpha * y)
op("sum", lambda x, axis, keepdim: torch.sum(x, axis, keepdim))
