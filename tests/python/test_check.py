"""`opdiff.check` in this process. benchmarks/check_kernels.py has many more kernels."""

import ctypes
import dataclasses
import itertools
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import Function

import opdiff
from opdiff._check import in_torch, session


@pytest.fixture(autouse=True)
def one_seeded_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def rejected(*args, **options):
    with pytest.raises(opdiff.Mismatch) as caught:
        opdiff.check(*args, **options)
    return caught.value


def rows(dtype=torch.float32):
    return torch.randn(8, 64).to(dtype)


def double(x):
    return x + x


def twice(x):
    return x * 2


def row_sum(x):
    return x.sum(-1)


def softmax(x):
    return x.softmax(-1)


def plain_rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps) * weight).to(x.dtype)


class RMSNorm(Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        scale = torch.rsqrt(x.float().square().flip(-1).cumsum(-1)[:, -1:] / x.shape[-1] + eps)
        ctx.save_for_backward(x, weight, scale)
        return (x * scale * weight).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        x, weight, scale = ctx.saved_tensors
        unit, weighted = x * scale, dy.float() * weight
        dx = (weighted - unit * (unit * weighted).mean(-1, keepdim=True)) * scale
        return dx.to(x.dtype), (dy * unit).sum(0).to(x.dtype), None


def scaling(backward):
    """x * w, with this backward."""

    class Scale(Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.x, ctx.w = x.detach().clone(), w.detach().clone()
            return x * w

    Scale.backward = staticmethod(backward)
    return Scale.apply


def padded_mean(x):
    return x.sum(-1) / (-(-x.shape[-1] // 64) * 64)


def row_mean(x):
    return x.mean(-1)


def test_a_right_kernel_passes_every_check_and_overflow_at_an_extreme_scale_is_a_note():
    example = (rows(), torch.randn(64), 1e-6)
    summary = opdiff.check(RMSNorm.apply, example, reference=plain_rms_norm, budget=100)
    assert set(summary.passed) == {"example", "shapes", "layout", "values", "frozen", "stable"}
    assert not summary.declined
    assert {row.verdict for row in summary.rows} == {"pass"}
    assert max(row.gradients_compared for row in summary.rows if row.check == "accuracy") == 2
    assert any("[3, 4099]" in row.case for row in summary.rows)

    def norm(x):
        return x.square().sum(-1).sqrt()

    options = {"reference": lambda x: x.double().norm(dim=-1).float(), "checks": ["values"]}
    assert "extreme scale" in str(opdiff.check(norm, (rows(),), **options))
    assert "scaled by 3.69e+19" in str(rejected(norm, (rows(),), strict=["extreme"], **options))


@pytest.mark.parametrize("seed", [1, 2])
def test_terms_that_cancel_inside_backward_raise_no_alarm(seed):
    example = (rows().requires_grad_(), torch.randn(64), 1e-6)
    summary = opdiff.check(
        RMSNorm.apply,
        example,
        reference=plain_rms_norm,
        dims={"x": "rows columns"},
        sizes={"rows": range(1, 21), "columns": [1, 2]},
        dtypes=[torch.float64],
        checks=["shapes"],
        seed=seed,
    )
    assert summary.passed["shapes"] > 40


def test_another_order_of_summation_passes_in_every_dtype_and_a_narrow_accumulator_does_not():
    def running_sum(x):
        wide = x.numpy() if x.dtype == torch.float64 else x.float().numpy()
        return torch.tensor(np.add.accumulate(wide, -1)[:, -1]).to(x.dtype)

    def narrow_sum(x):
        return torch.tensor(np.add.accumulate(x.numpy(), -1)[:, -1])

    dtypes = [torch.float16, torch.bfloat16, "float64"]
    summary = opdiff.check(running_sum, (rows(),), reference=row_sum, dtypes=dtypes)
    assert {"float16", "bfloat16", "float64"} < set(re.findall(r"\w+", str(summary.rows)))
    assert "float16" in rejected(narrow_sum, (rows(),), reference=row_sum, dtypes=dtypes[:1]).call


def test_ties_that_16_bits_make_by_chance_may_be_broken_either_way():
    def last_winner(x, y):
        return torch.where(x > y, x, y).flip(-1).max(-1).values

    def shared(x, y):
        return torch.maximum(x, y).amax(-1)

    example = [rows(torch.bfloat16).requires_grad_() for _ in range(2)]
    options = {"dims": {"x": "8 n"}, "sizes": {"n": [500, 3000]}, "checks": ["shapes"]}
    assert opdiff.check(last_winner, example, reference=shared, **options).passed["shapes"] == 3


def test_a_failure_is_shrunk_explained_and_can_be_run_again():
    args = (rows(),)
    error = rejected(padded_mean, args, reference=row_mean, seed=7)
    assert error.shared.startswith("the last extent is no multiple of 64")
    assert error.call == 'torch.own.padded_mean(Tensor([1, 1],"float32",stop_gradient=True), )'
    assert torch.equal(padded_mean(*error.inputs), error.actual)
    assert torch.equal(row_mean(*error.inputs), error.expected)
    assert error.index == (0,)
    assert all(part in str(error) for part in (error.call, error.shared, error.rerun))
    assert {row.case: row.verdict for row in error.summary.rows}[error.call] == "mismatch"
    with pytest.raises(opdiff.Mismatch) as again:
        eval(error.rerun)
    assert torch.equal(again.value.actual, error.actual)
    assert (
        opdiff.check(lambda x: row_mean(x), args, reference=row_mean, only=error.variant).seed == 7
    )


def flat(x):
    """As a kernel sees it that takes no strides."""
    whole = x.as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
    return whole[x.storage_offset() :][: x.numel()].view(x.shape)


def stray_store(x):
    y = torch.empty(x.shape)
    ctypes.memset(y.data_ptr(), 0, -(-x.numel() // 64) * 256)
    return y.copy_(x * 2)


def strict_about_x(x, w):
    assert x.is_contiguous()
    return x * flat(w)


def cached_output(x, outputs={}):  # noqa: B006
    return outputs.setdefault(x.shape, torch.zeros(x.shape)).copy_(x * 2)


def nan_slope_at_zero(ctx, dy):
    return dy * ctx.w, dy * ctx.x * ctx.w / ctx.w


NEARLY_TWO = itertools.cycle([2, 2 + 2**-22])
WRONG = {
    "above 2048": (lambda x: x[:, :2048].sum(-1), row_sum, "shapes"),
    "a stray write up to 252 bytes": (stray_store, twice, "shapes"),
    "with strided w": (strict_about_x, torch.mul, "layout"),
    "with strided output gradients": (
        scaling(lambda ctx, dy: (flat(dy) * ctx.w, dy * ctx.x)),
        torch.mul,
        "layout",
    ),
    "x scaled by 133": (lambda x: x.exp() / x.exp().sum(-1, keepdim=True), softmax, "values"),
    "x scaled by 0.0001": (
        lambda x: x / (x.norm(dim=-1, keepdim=True) + 1e-8),
        lambda x: x / (x.square().sum(-1, keepdim=True) + 1e-8).sqrt(),
        "values",
    ),
    "edge values of real scales": (scaling(nan_slope_at_zero), torch.mul, "values"),
    "only argument 1 needing a gradient": (
        scaling(lambda ctx, dy: (dy * ctx.w, dy * ctx.x if ctx.needs_input_grad[0] else None)),
        torch.mul,
        "frozen",
    ),
    "a later call overwrote the result": (cached_output, twice, "stable"),
    "backward changed the output's gradient": (
        scaling(lambda ctx, dy: (dy * ctx.w, dy.mul_(ctx.x))),
        torch.mul,
        "stable",
    ),
    "a second backward": (
        scaling(lambda ctx, dy: (dy * ctx.w, ctx.x.mul_(dy).clone())),
        torch.mul,
        "stable",
    ),
    "the second run differs": (lambda x: x * next(NEARLY_TWO), twice, "stable"),
    "name the argument in mutates": (lambda x: x.mul_(2), twice, "stable"),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_fault_is_found_and_named(words):
    subject, reference, check = WRONG[words]
    example = (rows(), rows())[: 2 if reference is torch.mul else 1]
    assert words in str(rejected(subject, example, reference=reference, checks=[check]))


def test_a_failure_in_backward_has_the_views_that_show_it():
    subject, reference, _ = WRONG["with strided output gradients"]
    error = rejected(subject, (rows(), rows()), reference=reference, checks=["layout"])
    (found,) = torch.autograd.grad(subject(*error.inputs), error.inputs[0], error.output_gradients)
    assert not error.output_gradients[0].is_contiguous()
    assert not torch.allclose(found, error.expected)


def test_indices_repeat_and_stay_legal():
    def summed(x, ids):
        return x.index_add(0, ids, x[ids])

    def assigned(x, ids):
        return x.index_put([ids], x[ids] * 2)

    def watched(x, ids):
        assert set(ids.tolist()) <= {2, 3, 5, 7}
        return summed(x, ids)

    example = (rows(), torch.tensor([5, 2, 7, 3]))
    summary = opdiff.check(watched, example, reference=summed, checks=["shapes"], strict=True)
    assert summary.passed["shapes"] > 50
    assert "repeated indices" in rejected(assigned, example, reference=summed).shared
    distinct = {"ids": opdiff.Index("x", distinct=True)}
    assert opdiff.check(assigned, example, reference=summed, domains=distinct, checks=["values"])


def test_values_keep_the_structure_of_the_example():
    def formula(x, mask, shares, offsets, positive):
        return x * mask + shares + positive.log() + offsets[-1]

    def watched(x, mask, shares, offsets, positive):
        assert set(mask.unique().tolist()) <= {0, 1}
        assert torch.allclose(shares.sum(-1), torch.ones(()))
        assert (offsets[0], offsets[-1]) == (0, len(x))
        assert (offsets.diff() >= 0).all()
        assert (positive > 0).all()
        return formula(x, mask, shares, offsets, positive)

    x = rows()
    example = (x, (x > 0).float(), softmax(x), torch.tensor([0, 3, 8]), x.abs())
    summary = opdiff.check(watched, example, reference=formula, checks=["shapes"], strict=True)
    assert summary.passed["shapes"] > 20
    assert "positive keeps the example's range" in str(summary)


def test_extents_and_numbers_change_together():
    seen = set()

    def gated(x, bias, columns, block):
        a, b = x.chunk(2, -1)
        return torch.cat([a * b + bias, b], -1)

    def watched(x, bias, columns, block):
        assert (x.shape[1], len(bias) * 2, block) == (columns, columns, 64)
        seen.add(columns)
        return gated(x, bias, columns, block)

    example = (rows(), torch.randn(32), 64)
    options = {"reference": gated, "checks": ["shapes"], "strict": True}
    opdiff.check(watched, example, {"block": 64}, **options)
    assert {2, 34, 4100} < seen


def test_dims_sizes_and_domains_are_kept_to():
    shapes, ends = set(), []

    def watched(x, y):
        shapes.add((*x.shape, *y.shape))
        ends.extend(x.aminmax())
        return x @ y

    opdiff.check(
        watched,
        (torch.rand(8, 8) + 2, torch.randn(8, 8)),
        reference=torch.matmul,
        dims={"x": "m k", 1: ("k", 8)},
        sizes={"m": [8, 24], "k": 8},
        domains={"x": (2, 3)},
    )
    assert shapes == {(8, 8, 8, 8), (24, 8, 8, 8)}
    assert all(2 <= end <= 3 for end in ends)


def test_a_kernel_that_raises_has_declined():
    def aligned(x):
        if x.shape[-1] % 16:
            raise ValueError("rows must be aligned")
        return x * 2

    summary = opdiff.check(aligned, (rows(),), reference=double, checks=["shapes"])
    assert "float32[8, 37] with fresh values: ValueError: rows must be aligned" in summary.declined
    error = rejected(aligned, (rows(),), reference=double, strict=["declined"])
    assert "no multiple of 16" in error.shared
    assert isinstance(rejected(aligned, (torch.ones(3),), reference=double).__cause__, ValueError)


@pytest.mark.parametrize("reference", [lambda x: x.view(7), lambda x: x * torch.rand_like(x)])
def test_nothing_checked_is_no_pass(reference):
    assert "nothing of twice could be checked" in str(
        rejected(twice, (rows(),), reference=reference)
    )


def test_without_a_reference_it_does_what_needs_none():
    example = (rows()[:2, :4], rows()[:2, :4])
    for reference in (None, torch.mul):
        summary = opdiff.check(torch.mul, example, reference=reference, checks=["layout"])
        assert "no output's value was checked" in str(summary)
    halved = scaling(lambda ctx, dy: (dy * ctx.w, dy * ctx.x / 2))
    assert "finite differences" in str(rejected(halved, example, checks=["gradient"]))
    assert opdiff.check(halved, example, backward=False, checks=["gradient", "stable"])


def test_a_gradient_that_the_example_asks_for_must_be_there():
    example = (rows().requires_grad_(),)
    error = rejected(lambda x: x.detach() * 2, example, reference=double, checks=[])
    assert "gradient of x is missing" in str(error)


def test_declared_arguments_may_change():
    def add_into(x, out):
        out += x * 2

    def update(x, out):
        out += x + x

    example, options = (rows(), torch.zeros(8, 64)), {"mutates": "out", "checks": ["values"]}
    assert opdiff.check(add_into, example, reference=lambda x, out: x + x, **options)
    assert opdiff.check(add_into, example, reference=update, **options)
    assert rejected(lambda x, out: out.copy_(x * 2), example, reference=update, **options)
    assert not example[1].any()


def test_arguments_may_be_nested_or_opaque():
    @dataclasses.dataclass
    class Weights:
        scale: torch.Tensor
        activation: torch.nn.Module

    def layer(inputs, weights, *, note, dtype):
        assert note == 'a "quoted"\nline'
        assert inputs["x"].dtype == dtype
        return {"y": weights.activation(inputs["x"] * weights.scale), "n": len(inputs["x"])}

    summary = opdiff.check(
        lambda *args, **kwargs: layer(*args, **kwargs),
        ({"x": rows()}, Weights(torch.randn(64), torch.nn.Tanh())),
        {"note": 'a "quoted"\nline', "dtype": torch.float32},
        reference=layer,
        dtypes=[torch.float64],
        checks=["layout"],
        strict=True,
    )
    assert summary.passed["example"] == 2


def test_tolerances_replace_the_standard():
    options = {"reference": double, "checks": ["values"]}
    assert "rtol=" in str(rejected(lambda x: x * 2.001, (rows(),), **options))
    assert opdiff.check(lambda x: x * 2.001, (rows(),), rtol=1e-3, **options)


def test_a_large_tensor_is_tried_on_request():
    def wraps(x):
        return x.flatten()[torch.arange(x.numel()) % 2**19].view(x.shape) * 2

    options = {"reference": double, "checks": [], "large": 2**19}
    assert "more than 524,288 elements has passed" in str(opdiff.check(twice, (rows(),), **options))
    assert rejected(wraps, (rows(),), **options).inputs[0].numel() > 2**19


def test_a_budget_cuts_off_the_end_and_says_so():
    summary = opdiff.check(twice, (rows(),), reference=double, budget=0)
    assert summary.passed == {"example": 1}
    assert summary.left_out > 20


def test_the_callers_state_stays(monkeypatch):
    def draws(x):
        random.random(), np.random.rand(), torch.rand(1)
        return x * 2

    def state():
        generators = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
        return repr(generators), torch.get_default_dtype(), torch.is_grad_enabled()

    monkeypatch.setattr(session.DEFAULTS, "seed", 5)
    x = rows().requires_grad_()
    with torch.inference_mode():
        before = state()
        summary = opdiff.check(draws, (x,), reference=double, checks=["values", "frozen"])
        assert state() == before
    assert (summary.seed, summary.passed["frozen"], x.grad) == (5, 1, None)


def test_an_interrupt_ends_the_check():
    def interrupted(x):
        if x.shape[-1] != 64:
            raise KeyboardInterrupt
        return x * 2

    with pytest.raises(KeyboardInterrupt):
        opdiff.check(interrupted, (rows(),), reference=double)


def dies_on_odd_rows(x):
    if x.shape[-1] % 2:
        os.kill(os.getpid(), 9)
    return x * 2


@pytest.mark.parametrize("forks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_isolated_check_survives_a_crash(forks, monkeypatch):
    monkeypatch.setattr(in_torch.Adapter, "can_fork", lambda _: forks)
    error = rejected(dies_on_odd_rows, (rows(),), reference=double, isolate=True)
    assert "dies_on_odd_rows crashes" in str(error)
    assert "SIGKILL" in str(error)
    assert "[8, 37]" in error.call
    assert [row.verdict for row in error.summary.rows] == ["crash"]
    error = rejected(padded_mean, (rows(),), reference=row_mean, isolate=True)
    assert torch.equal(padded_mean(*error.inputs), error.actual)


@pytest.mark.slow
def test_an_isolated_check_survives_a_hang():
    error = rejected(lambda x: time.sleep(600), (rows(),), isolate=True, budget=0)
    assert "hangs" in str(error)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"args": torch.ones(2)}, "args must be a tuple"),
        ({"args": (np.ones(2),)}, "no tensor of PyTorch or Paddle"),
        ({"args": (torch.ones(2).to_sparse(),)}, "no sparse"),
        ({"checks": ["shape"]}, "there is no 'shape'; choose among shapes"),
        ({"mutates": "y"}, r"'y' is not among the example's arguments \(x\)"),
        ({"dims": {"x": "n"}}, r"has the shape \[8, 64\]"),
        ({"dims": {"x": "n n"}}, "axis 1 of x is 64, but n is 8"),
        ({"sizes": {"n": [1]}}, "dims names no axis 'n'"),
        ({"domains": {"x": (1, 0)}}, r"x needs \(low, high\)"),
        ({"dtypes": ["float31"]}, "no dtype float31"),
        ({"dtypes": [torch.int32]}, "no tensor that could become int32"),
        ({"only": "0:own:3:shapes"}, "of another example"),
        ({"only": "shapes"}, "no Mismatch names such a variant"),
        ({"budget": -1}, "budget cannot be -1"),
    ],
)
def test_a_bad_option_is_named(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        opdiff.check(twice, **{"args": (rows(),), "reference": double, **options})


def test_paddle_is_checked_without_pytorch():
    script = Path(__file__).with_name("check_in_paddle.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
