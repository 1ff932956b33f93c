"""Calls that a hunt once blamed on Paddle, though it is right."""

import math

import pytest
import torch
from runner import line, run

from opdiff._catalogue.catalogue import load_records
from opdiff._records.record import RECORDS


def test_a_nan_reaches_the_multi_label_margin_loss():
    x = torch.tensor([[0.1, 0.2, 0.4, 0.8], [0.1, math.nan, 0.4, 0.8], [0.3, 0.1, 0.0, 2.0]])
    label = torch.tensor([[3, 0, -1, 1], [3, 0, -1, 1], [-1, 0, 1, 2]])
    load_records()
    loss = RECORDS["paddle.nn.functional.multi_label_margin_loss"].reference(x, label, "none")
    assert loss.tolist() == pytest.approx([(0.4 + 0.6 + 1.1 + 1.3) / 4, math.nan, 0], nan_ok=True)


def test_what_the_docs_leave_open_is_no_finding(tmp_path):
    unread = line("paddle.linalg.lu_unpack", "f32[3,3], i32[3], unpack_pivots=False")
    slices = line("paddle.unique", "i32[6,3,4,16], True, True, True, axis=3")
    loss = line("paddle.nn.functional.multi_label_margin_loss", "f32[9,33], i64[9,33]")
    flags = ("--check", "accuracy,bounds", "--fills", "special")
    done = run(tmp_path, [unread, slices, loss], *flags)
    assert done.row(unread, "bounds")["verdict"] == "skipped"
    for text in (slices, loss):
        assert done.row(text, "accuracy")["verdict"] == "pass", done.row(text, "accuracy")


def test_what_a_documented_formula_or_a_nan_leaves_open(tmp_path):
    loss = line("paddle.nn.functional.log_loss", "f32[9,1], f32[9,1]")
    slices = line("paddle.unique", "f32[15,2,8,2], axis=2")
    silence = line("paddle.audio.functional.power_to_db", "f32[0]")
    shape = line("paddle.Tensor.shape", "f32[3,5]")
    done = run(tmp_path, [loss, slices, silence, shape], "--fills=special")
    assert [done[text]["verdict"] for text in (slices, shape)] == ["pass"] * 2
    assert done[loss]["kind"] == "precision"
    assert done[silence]["verdict"] == "invalid"


def test_an_entry_point_is_given_no_out(tmp_path):
    text = line("paddle._C_ops.swiglu_grad", "f64[4], f64[4], f64[4]")
    assert run(tmp_path, [text], "--check=forms")[text]["verdict"] == "skipped"
