"""When the reference leaves its device. The CPU stands in for one."""

import pytest
import torch
from references import square_on

REFUSED_LAUNCH = "CUDA error: invalid configuration argument"


def test_a_reference_that_works_stays_on_its_device():
    assert square_on("cpu", lambda stage: None) == (9, 6, [])


@pytest.mark.parametrize("stage", ["forward", "backward"])
@pytest.mark.parametrize("words", ["no kernel for this device", REFUSED_LAUNCH])
def test_a_pass_that_the_device_refuses_moves_to_the_cpu(stage, words):
    def refuse(now):
        if now == stage:
            raise RuntimeError(words)

    assert square_on("cpu", refuse) == (9, 6, ["forward", "backward"])


@pytest.mark.parametrize("stage", ["forward", "backward"])
def test_a_lasting_fault_is_not_hidden(monkeypatch, stage):
    def complain(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    def fault(now):
        if now == stage:
            monkeypatch.setattr(torch.cpu, "synchronize", complain)
            complain()

    with pytest.raises(RuntimeError, match="illegal memory access"):
        square_on("cpu", fault)
