"""Workers under compute-sanitizer."""

import shutil

import pytest
from card import FAULTS, run
from runner import line

RIGHT, ASTRAY = line("torch.erfc", "f32[256]"), line("torch.erf", "f32[256]")
SANITIZER = "compute-sanitizer --target-processes all --error-exitcode=86"


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the CUDA toolkit")
def test_a_stray_write_is_found_and_a_question_to_the_driver_is_no_error(tmp_path):
    flags = ("--wrapper", SANITIZER, "--wrapper-error", 86, "--workers-per-device", 2, *FAULTS)
    done = run(tmp_path, [ASTRAY, RIGHT], *flags)
    assert done[ASTRAY]["verdict"] == "crash"
    assert "Invalid __global__" in done[ASTRAY]["message"]
    assert done[RIGHT]["verdict"] == "pass", done[RIGHT]["message"]
