"""The card against a recording of the CPU."""

from card import FAULTS
from runner import export, line, opdiff

RIGHT, WRONG = line("torch.matmul", "f32[64,128], f32[128,32]"), line("torch.sin", "f32[3,5]")


def test_the_card_replays_what_the_cpu_recorded(tmp_path):
    cases = ("--case", RIGHT, "--case", WRONG)
    made = opdiff("record", *cases, "--device", "cpu", "--to", "place", cwd=tmp_path)
    assert made.returncode == 0, made.stdout + made.stderr
    flags = ("--from", "place", "--device", "gpu:0", "--out", "run", *FAULTS)
    done = opdiff("replay", *flags, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    verdicts = {row["case"]: row["verdict"] for row in export(tmp_path / "run")}
    assert verdicts == {RIGHT: "pass", WRONG: "mismatch"}
