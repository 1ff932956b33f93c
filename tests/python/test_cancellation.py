import random

from runner import line, run


def test_long_sums_that_cancel_raise_no_alarm_and_lost_accuracy_does(tmp_path):
    sizes = {round(10 ** random.Random(seed).uniform(3, 6)) for seed in range(260)}
    lines = [line("paddle.sum", f"f32[{n}]") for n in sizes]
    lines += [line("paddle.dot", f"f32[{n}], f32[{n}]") for n in sizes]
    norm = line("paddle.linalg.norm", "f32[8000000]")
    done = run(tmp_path, [*lines, norm])
    assert len(lines) >= 500
    assert [row["case"] for row in done.rows if row["verdict"] != "pass"] == [norm]
    assert done[norm]["kind"] == "value"
