"""Plants faults in random layers, and makes max pooling break its ties the other way."""

import functools

import paddle
from paddle.nn import functional

from opdiff import Constant, op
from opdiff._ops.pooling import max_pool


def patch(owner, name):
    def install(replacement):
        real = getattr(owner, name)
        setattr(owner, name, functools.wraps(real)(lambda *a, **k: replacement(real, *a, **k)))

    return install


for name in ("randn", "standard_gamma", "uniform"):
    # Only float64 is spoiled, because Paddle's own layers draw float32 through these.
    patch(paddle, name)(
        lambda real, *a, **k: (r := real(*a, **k)) * (0.9 if r.dtype == paddle.float64 else 1)
    )
# log_normal draws through it.
patch(paddle, "normal")(lambda real, mean, std, **rest: real(mean, std * 1.1, **rest))
patch(paddle, "poisson")(lambda real, x: real(x * 1.1))
patch(paddle, "bernoulli")(lambda real, x: real(x * 0.9))
patch(paddle, "binomial")(lambda real, count, prob: real(count, prob * 0.9))
patch(paddle, "multinomial")(lambda real, x, *rest: real(paddle.ones_like(x), *rest))
patch(paddle, "randperm")(lambda real, n: paddle.roll(paddle.arange(n), int(real(n)[0])))
patch(paddle.Tensor, "exponential_")(lambda real, x, lam: real(x, lam * 1.1))
patch(paddle.nn.init, "kaiming_normal_")(lambda real, tensor: real(tensor, a=0.5))
patch(functional, "rrelu")(lambda real, x, lower, upper: real(x, lower, upper * 0.9))
patch(functional, "gumbel_softmax")(lambda real, x, hard: real(x - x.detach() / 2, hard=hard))


@patch(functional, "dropout")
def dropout(real, x, p, name):
    if name == "share":
        return real(x, p * 1.1) * (1 - p * 1.1) / (1 - p)
    if name == "scale":
        return real(x, p) * 1.01
    other = real(x, p)
    return real(x, p).detach() + (other - other.detach())


@patch(functional, "max_pool1d")
def max_pool1d(real, x, kernel_size, return_mask, name):
    values, index = real(x.flip(-1), kernel_size, return_mask=True)
    index = x.shape[-1] - 1 - index.flip(-1)
    return values.flip(-1), index if name == "last" else index.flip(-1)


op("F.max_pool1d", max_pool, x=Constant(1))
