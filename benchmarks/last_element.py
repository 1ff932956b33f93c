"""A plugin: `bitwise_not`, wrong in its last element alone."""

from typing import Any

import paddle
import torch

from opdiff import op


def last_is_wrong(x: Any) -> Any:
    result = paddle.bitwise_not(x)
    torch.from_dlpack(result.get_tensor()._to_dlpack())[-1] ^= 1
    return result


op("last_is_wrong", torch.bitwise_not, invoke=last_is_wrong)
