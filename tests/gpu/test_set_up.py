"""Finding the card, and starting workers on it."""

import pytest
import runner
import torch
from card import PLUGINS, run
from runner import line, opdiff

CASE = line("torch.exp", "f32[3,5]")


def test_the_doctor_sees_the_card():
    said = opdiff("doctor").stdout
    assert f"{torch.cuda.get_device_name(0)}," in said
    assert "(by NVML)" in said
    assert f"{torch.__version__}, on cpu, gpu:0" in said


def test_the_card_is_the_default(tmp_path):
    row = runner.run(tmp_path, [CASE])[CASE]
    assert (row["device"], row["verdict"]) == ("gpu", "pass")


@pytest.mark.parametrize(("starts_driver", "started"), [("", "fork"), ("1", "exec")])
def test_workers_are_forked_unless_a_plugin_starts_the_driver(tmp_path, starts_driver, started):
    env = {"NOTES": str(tmp_path), "STARTS_DRIVER": starts_driver}
    done = run(tmp_path, [CASE], "--plugin", PLUGINS / "extension.py", env=env)
    assert done[CASE]["verdict"] == "pass"
    assert (tmp_path / "started").read_text() == started
