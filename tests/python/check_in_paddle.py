"""Run by test_check.py, in a process that has not imported PyTorch."""

import sys

import paddle

import opdiff


def plain_rms_norm(x, weight):
    wide = x.astype("float32")
    return wide * paddle.rsqrt((wide * wide).mean(-1, keepdim=True) + 1e-6) * weight


class RMSNorm(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, weight):
        scale = paddle.rsqrt((x * x).flip(-1).sum(-1, keepdim=True) / x.shape[-1] + 1e-6)
        ctx.save_for_backward(x, weight, scale)
        return x * scale * weight

    @staticmethod
    def backward(ctx, dy):
        x, weight, scale = ctx.saved_tensor()
        unit, weighted = x * scale, dy * weight
        return (weighted - unit * (unit * weighted).mean(-1, keepdim=True)) * scale, (
            dy * unit
        ).sum(0)


class FirstRows(RMSNorm):
    @staticmethod
    def forward(ctx, x, weight):
        return RMSNorm.forward(ctx, x, weight)

    @staticmethod
    def backward(ctx, dy):
        x, _, scale = ctx.saved_tensor()
        return RMSNorm.backward(ctx, dy)[0], (dy * x * scale)[:32].sum(0)


example = (paddle.randn([8, 64]), paddle.randn([64]))
paddle.seed(3)
draws = paddle.rand([4]).tolist()
paddle.seed(3)
with paddle.no_grad():
    summary = opdiff.check(RMSNorm.apply, example, reference=plain_rms_norm, budget=100)
    assert not paddle.is_grad_enabled()
assert summary.passed["values"] > 100, summary
assert paddle.rand([4]).tolist() == draws
assert paddle.get_default_dtype() == "float32"

# Terms cancel in the gradient of a row of one.
narrow = {"dims": {"x": "rows columns"}, "sizes": {"rows": range(30, 50), "columns": 1}}
opdiff.check(RMSNorm.apply, example, reference=plain_rms_norm, checks=["shapes"], **narrow)

try:
    opdiff.check(FirstRows.apply, example, reference=plain_rms_norm, checks=["shapes"])
except opdiff.Mismatch as error:
    assert "the first extent is above 32" in error.shared, error
    assert error.inputs[0].shape == [33, 1], error
    assert isinstance(error.actual, paddle.Tensor)
else:
    sys.exit("a gradient that lacks rows has passed")
assert "torch" not in sys.modules
