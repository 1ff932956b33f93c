"""examples/custom_operator passes as it stands, and a fault planted in a copy is found."""

import shutil

import pytest
from runner import ROOT, line, run

EXAMPLE = ROOT / "examples/custom_operator"
CASES = (EXAMPLE / "cases.txt").read_text().splitlines()
SOURCES = pytest.mark.parametrize(
    "slope", ["1 - ratio * ratio", "1 - ratio"], ids=["right", "wrong"]
)


def copy_with(slope, source, folder):
    copy = shutil.copytree(EXAMPLE, folder / "example", ignore=shutil.ignore_patterns("build"))
    text = (copy / source).read_text()
    assert "1 - ratio * ratio" in text
    (copy / source).write_text(text.replace("1 - ratio * ratio", slope))
    return copy


def assert_judged(rows, slope):
    assert rows
    for row in rows:
        if slope == "1 - ratio":
            assert (row["verdict"], row["stage"]) == ("mismatch", "backward"), row
        else:
            assert (row["verdict"], row["gradients_compared"]) == ("pass", 1), row


@pytest.mark.slow
@SOURCES
def test_a_compiled_paddle_operator(tmp_path, slope):
    plugin = copy_with(slope, "soft_clip.cc", tmp_path) / "plugin.py"
    other = CASES[0].replace("soft_clip", "not_loaded")
    done = run(tmp_path, [*CASES, other], "--plugin", plugin, "-j1")
    assert_judged([done[case] for case in CASES], slope)
    assert done[other]["verdict"] in ("unsupported", "invalid")


@SOURCES
def test_a_pytorch_operator(tmp_path, slope):
    plugin = copy_with(slope, "torch_plugin.py", tmp_path) / "torch_plugin.py"
    cases = [line("torch.ops.example.soft_clip", f"{dtype}[4,5], 2.0") for dtype in ("f32", "f64")]
    assert_judged(run(tmp_path, cases, "--plugin", plugin).rows, slope)
