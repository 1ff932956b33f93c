"""Right kernels pass on the card, and planted faults are found."""

import subprocess
import sys

import pytest
import torch
from card import FAULTS, failures, run
from runner import line, opdiff

RIGHT = [
    *(line("torch.tanh", f"{dtype}[30,50]") for dtype in ("f16", "bf16", "f32", "f64", "c64")),
    line("torch.exp", "f32[]"),
    line("torch.exp", "f32[0,5]"),
    'torch.exp(Tensor([3,5],"float32",is_contiguous=False,strides=[1,3]), )',
    line("torch.sum", "f32[3000,4000], 1"),
    line("torch.ones", "[3,4]"),
    line("torch.randn", "[3000]"),
    line("torch.nn.functional.dropout", "f32[30,50], 0.25"),
    # TF32 would fail these two.
    line("torch.matmul", "f32[256,512], f32[512,128]"),
    line("torch.nn.functional.conv2d", "f32[4,32,16,16], f32[32,32,3,3]"),
]
VALUE, GRADIENT = line("torch.sin", "f32[3,5]"), line("torch.sinh", "f32[3,5]")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    flags = ("--check", "accuracy,device", "--workers-per-device", 2, *FAULTS)
    return run(tmp_path_factory.mktemp("planted"), [VALUE, GRADIENT], *flags)


def test_right_kernels_pass(tmp_path):
    done = run(tmp_path, RIGHT, "--check", "accuracy,device")
    assert failures(done) == []
    assert done.row(RIGHT[-1], "accuracy")["gradients_compared"] == 2


def test_tf32_is_used_only_when_asked_for(tmp_path):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no TF32")
    assert run(tmp_path, [RIGHT[-2]], "--tf32")[RIGHT[-2]]["verdict"] == "mismatch"


@pytest.mark.parametrize("check", ["accuracy", "device"])
def test_planted_faults_are_found(planted, check):
    value, gradient = planted.row(VALUE, check), planted.row(GRADIENT, check)
    assert (value["verdict"], value["stage"]) == ("mismatch", "forward")
    assert "1 of 15 elements" in value["message"]
    assert (gradient["verdict"], gradient["stage"]) == ("mismatch", "backward")


def test_a_reproducer_shows_the_fault_on_the_card(planted, tmp_path):
    done = opdiff("repro", planted.folder, planted.row(VALUE, "accuracy")["id"])
    assert done.returncode == 0, done.stderr
    (tmp_path / "repro.py").write_text(done.stdout)
    shown = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
    assert shown.returncode == 1
    assert "Mismatched elements: 1 / 15" in shown.stdout + shown.stderr, done.stdout
