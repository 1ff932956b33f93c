"""Products of Householder reflections."""

import torch

from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.torch_linalg import reflection_scales

op(
    "linalg.householder_product",
    torch.linalg.householder_product,
    tau=lambda slot, x: reflection_scales(slot, x),
    example="f32[2,5,3], f32[2,3]",
)
op(
    "linalg.ormqr",
    lambda x, tau, y, left, transpose: torch.ormqr(x, tau, y, left, transpose),
    tau=lambda slot, x: reflection_scales(slot, x),
    example="f32[4,4], f32[4], f32[4,2]; f32[2,4,4], f32[2,4], f32[2,3,4], False, True",
)
