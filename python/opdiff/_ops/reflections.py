"""Products of Householder reflections."""

import torch

from opdiff._ops.editions import since_edition_3 as op
from opdiff._ops.torch_linalg import reflection_scales

op(
    "linalg.householder_product",
    torch.linalg.householder_product,
    tau=lambda slot, x: reflection_scales(slot, x),
    example="f32[2,5,3], f32[2,3]",
    legal="B: many(size(1, 3), 0..2); M: size(1, 17); N: 1..M; x: T[B, M, N]; tau: T[B, 1..N];"
    " T: f32 | f64 | Complex",
)
op(
    "linalg.ormqr",
    lambda x, tau, y, left, transpose: torch.ormqr(x, tau, y, left, transpose),
    tau=lambda slot, x: reflection_scales(slot, x),
    example="f32[4,4], f32[4], f32[4,2]; f32[2,4,4], f32[2,4], f32[2,3,4], False, True",
    legal="B: many(size(1, 3), 0..1); M, N, K: size(1, 17); x: T[B, M, N];"
    " tau: T[B, min(M, N)]; y: T[B, M, K] if left else T[B, K, M]; T: f32 | f64 | Complex",
)
