"""The checks that hold the card against itself, and timing."""

import pytest
from card import FAULTS, failures, run
from runner import line

PRODUCT = line("torch.matmul", "f32[64,128], f32[128,32]")
PLANTED = {
    "stable": 'torch.sign(Tensor([30,50],"float32",stop_gradient=True), )',
    "layout": line("torch.neg", "f32[3,5]"),
    "frozen": line("torch.atan2", "f32[3,5], f32[3,5]"),
}
RIGHT = [PRODUCT, line("torch.mul", "f16[3,5], f16[3,5]"), line("torch.softmax", "f32[30,50], 1")]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    flags = ("--check", ",".join(PLANTED), "--workers-per-device", 3, *FAULTS)
    return run(tmp_path_factory.mktemp("checked"), [*RIGHT, *PLANTED.values()], *flags)


@pytest.mark.parametrize("check", PLANTED)
def test_a_check_finds_its_fault_and_passes_right_kernels(checked, check):
    assert checked.row(PLANTED[check], check)["verdict"] == "mismatch"
    assert [checked.row(case, check)["verdict"] for case in RIGHT] == ["pass"] * len(RIGHT)


def test_autocast_computes_in_float16(tmp_path):
    done = run(tmp_path, [PRODUCT], "--amp", "--check", "accuracy,device", "--record-errors")
    assert failures(done) == []
    assert done.row(PRODUCT, "accuracy")["tensors"][0]["dtype"] == "float16"


def test_perf_waits_for_the_card(tmp_path):
    large = line("torch.matmul", "f32[4096,4096], f32[4096,4096]")
    row = run(tmp_path, [large], "--check", "perf")[large]
    assert row["verdict"] == "pass", row["message"]
    # No card multiplies float32 at a petaflop a second, and a launch alone is ten times quicker.
    least = 2 * 4096**3 / 1e15
    times = row["details"]["subject"]
    assert times["forward"]["median"] > least
    assert times["backward"]["median"] > 2 * least
