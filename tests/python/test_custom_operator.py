"""examples/custom_operator passes as it stands, and a fault planted in a copy is found."""

import shutil

import pytest
from runner import ROOT, line, run

EXAMPLE = ROOT / "examples/custom_operator"
CASES = (EXAMPLE / "cases.txt").read_text().splitlines()


def edits(source, folder):
    """Copies the example, and then breaks the copy. Both runs go to the same folder."""
    copy = shutil.copytree(EXAMPLE, folder / "example", ignore=shutil.ignore_patterns("build"))
    text = (copy / source).read_text()
    assert "1 - ratio * ratio" in text
    for slope in ("1 - ratio * ratio", "1 - ratio"):
        (copy / source).write_text(text.replace("1 - ratio * ratio", slope))
        yield slope


def assert_judged(rows, slope):
    assert rows
    for row in rows:
        if slope == "1 - ratio":
            assert (row["verdict"], row["stage"]) == ("mismatch", "backward"), row
        else:
            assert (row["verdict"], row["gradients_compared"]) == ("pass", 1), row


@pytest.mark.slow
def test_a_compiled_paddle_operator(tmp_path):
    other = CASES[0].replace("soft_clip", "not_loaded")
    arguments = (tmp_path, [*CASES, other], "--plugin", tmp_path / "example/plugin.py", "-j1")
    for slope in edits("soft_clip.cc", tmp_path):
        done = run(*arguments)
        assert_judged([done[case] for case in CASES], slope)
        assert done[other]["verdict"] in ("unsupported", "invalid")
    assert "soft_clip.cc has changed" in done.output
    assert "Nothing to do" in run(*arguments).output


def test_a_pytorch_operator(tmp_path):
    cases = [line("torch.ops.example.soft_clip", f"{dtype}[4,5], 2.0") for dtype in ("f32", "f64")]
    for slope in edits("torch_plugin.py", tmp_path):
        done = run(tmp_path, cases, "--plugin", tmp_path / "example/torch_plugin.py")
        assert_judged(done.rows, slope)
