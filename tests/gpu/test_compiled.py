"""Inductor's kernels for the card, in a forked worker."""

from card import failures, run
from runner import line


def test_compiled_calls_agree_with_eager_ones(tmp_path):
    lines = [line("torch.softmax", "f32[30,50], 1"), line("torch.mul", "f16[3,5], f16[5]")]
    done = run(tmp_path, lines, "--check", "compiled")
    assert failures(done) == []
    assert all(row["gradients_compared"] for row in done.rows)
