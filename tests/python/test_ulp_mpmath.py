"""16-bit sweeps against mpmath. benchmarks/ulp_mpmath.py does the same for more operators."""

import importlib

import pytest
from runner import ROOT, export, opdiff

SWEEPS = [
    ("torch.exp", "float16", "forward"),
    ("torch.rsqrt", "bfloat16", "forward"),
    ("torch.tanh", "float16", "backward"),
]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ulp")
    lines = [f'{api}(Tensor([1],"{dtype}"))' for api, dtype, _ in SWEEPS]
    done = opdiff("ulp", *lines, "--device", "cpu", "--out", folder)
    assert done.returncode in (0, 1), done.stderr
    return {row["api"]: row["details"]["ulp"] for row in export(folder)}


@pytest.mark.parametrize(("api", "dtype", "direction"), SWEEPS)
def test_the_figures_equal_those_of_an_independent_sweep(rows, monkeypatch, api, dtype, direction):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    disagreement = importlib.import_module("ulp_mpmath").disagreement
    assert disagreement(rows[api][direction], api, dtype, direction == "backward") == ""
