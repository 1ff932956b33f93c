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
