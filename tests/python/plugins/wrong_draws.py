"""Plants the faults that OPDIFF_TEST_FAULT names in PyTorch: "samplers" or "layers"."""

import os

import torch
from torch.nn import functional

library = torch.library.Library("aten", "IMPL")


def kernel(name, wrong):
    """`wrong` gets the CPU's real kernel, then the arguments."""
    real = torch.library.get_kernel(f"aten::{name}", "CPU")

    def planted(keys, *arguments, **options):
        return wrong(lambda *given: real.call_boxed(keys, *given, **options), *arguments)

    library.impl(name, planted, "CPU", with_keyset=True)


def patch(owner, name, wrong):
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: wrong(real, *arguments, **options))


def with_other_gradient(value, other):
    return value.detach() + (other - other.detach())


def attention(real, query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **_):
    """The head size chooses the fault."""
    size = query.shape[-1]
    if size == 8:
        return 100 * real(query, key, value, attn_mask, dropout_p, is_causal)
    if size == 9:
        return real(query, key, value, attn_mask, dropout_p, not is_causal)
    weights = (query @ key.mT / size**0.5).softmax(-1)
    if size == 10:
        return functional.dropout(weights, 1.2 * dropout_p) * (1 - 1.2 * dropout_p) @ value / 0.9
    if size == 11:
        # One mask for all heads.
        return weights * functional.dropout(torch.ones_like(weights[:, :1]), dropout_p) @ value
    return with_other_gradient(functional.dropout(weights, dropout_p) @ value, weights @ value)


def gumbel(real, logits, hard):
    return with_other_gradient(real(logits, hard=hard), logits.softmax(-1))


if os.environ["OPDIFF_TEST_FAULT"] == "samplers":
    kernel("uniform_", lambda real, *given: real(*given).mul_(100))
    kernel("normal_", lambda real, *given: real(*given).mul_(1.1))
    kernel("normal.Tensor_Tensor", lambda real, mean, std: real(mean, std * std))
    kernel("bernoulli_.float", lambda real, x, p=0.5: real(x, 0.95 * p))
    kernel("bernoulli_.Tensor", lambda real, x, p: real(x, 0.9 * p))
    kernel("exponential_", lambda real, *given: real(*given).pow_(1.1))
    kernel("cauchy_", lambda real, *given: real(*given).mul_(1.1))
    kernel("log_normal_", lambda real, *given: real(*given).mul_(1.2))
    kernel("geometric_", lambda real, *given: real(*given).sub_(1))
    kernel("random_.from", lambda real, x, low, high: real(x, low, high + 1))
    kernel("random_.to", lambda real, x, high: real(x, high - 1))
    kernel("randperm.generator_out", lambda real, n: real(n)[: n // 2].copy_(torch.arange(n // 2)))
    kernel("poisson", lambda real, x, *rest: real(x.clamp(max=20)))
    kernel("binomial", lambda real, count, prob, *rest: real(count, 0.95 * prob))
    kernel("multinomial", lambda real, x, *rest: real(x.sqrt(), *rest))
    kernel("_standard_gamma", lambda real, x, *rest: real(1.1 * x))
    kernel("_sample_dirichlet", lambda real, x, *rest: real(2 * x))
    kernel(
        "rrelu_with_noise", lambda real, x, noise, a, b, *rest: real(x, noise, a, 0.9 * b, *rest)
    )
else:
    patch(functional, "alpha_dropout", lambda real, *given: 100 * real(*given))
    patch(functional, "dropout2d", lambda real, *given: functional.dropout(*given))
    patch(torch, "dropout", lambda real, *given: with_other_gradient(real(*given), real(*given)))
    patch(functional, "scaled_dot_product_attention", attention)
    patch(functional, "gumbel_softmax", gumbel)
    patch(torch.nn.init, "kaiming_normal_", lambda real, x: real(x, mode="fan_out"))
    patch(torch.nn.init, "orthogonal_", lambda real, x: real(x).mul_(1.01))
    patch(torch.nn.init, "sparse_", lambda real, x, share: real(x, 1.1 * share))
    kernel("native_dropout", lambda real, x, p, train: (x, real(x, p, train)[1]))
    kernel("_linalg_svd", lambda real, *given: ((r := real(*given))[0], 1.01 * r[1], r[2]))
    kernel("fractional_max_pool2d", lambda real, x, *rest: real(x, *rest[:2], rest[2] / 8))
