"""The profile, the order of long cases, and many workers."""

import re
import resource

import pytest
from runner import PLUGINS, line, opdiff, run


def test_the_profile_puts_time_where_it_was_spent(tmp_path):
    # Sleeping gives lower bounds, which no slow machine can break.
    lines = [line(f"torch.sleepy.{name}", "f32[3]") for name in ("subject", "reference", "view")]
    done = run(tmp_path, lines, "--plugin", PLUGINS / "sleepy.py", "--profile", "-j1")
    assert [row["verdict"] for row in done.rows] == ["pass"] * 3
    seconds = {m[1]: float(m[2]) for m in re.finditer(r"(\w+) +([\d.]+) s +[\d.]+%", done.output)}
    assert seconds["subject"] >= 0.2
    assert seconds["reference"] >= 0.4
    assert seconds["comparison"] >= 0.8
    assert 0.6 <= seconds.pop("frameworks") <= seconds["subject"] + seconds["reference"] + 0.02
    assert seconds.pop("total") == pytest.approx(sum(seconds.values()), abs=0.04)
    assert set(seconds) == {"binding", "inputs", "subject", "reference", "comparison", "waiting"}


def test_long_cases_start_first_and_short_ones_keep_their_order(tmp_path):
    short = [line("torch.sin", f"f32[{size}]") for size in (9, 3, 6)]
    large = line("torch.sin", "f32[1000000]")
    product = line("torch.matmul", "f32[400,400], f32[400,400]")
    done = run(tmp_path, [*short, large, product], "-j1")
    assert [row["case"] for row in done.rows] == [product, large, *short]
    assert "Where the workers" not in done.output


def test_a_low_limit_on_open_files_is_raised_for_many_workers(tmp_path):
    def lower_limit():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    lines = "\n".join(line("paddle.sin", f"f32[{size}]") for size in range(1, 30))
    done = opdiff("run", "-", "-j12", "--out", tmp_path, input=lines, preexec_fn=lower_limit)
    assert done.returncode == 0, done.stderr
    assert "12 workers" in done.stdout
