"""These tests need a CUDA card and PyTorch, and no Paddle: `make test-gpu`."""

import pytest
import torch


def pytest_configure(config):
    if not hasattr(config, "workerinput") and not torch.cuda.is_available():
        pytest.exit(f"PyTorch {torch.__version__} finds no CUDA card, so nothing was tested", 1)
