"""A call that draws nothing is judged as any other, though its operator may draw."""

from runner import line, run


def test_attention_is_random_only_with_dropout(tmp_path):
    operands = "f32[2,6,4], f32[2,6,4], f32[2,6,4]"
    cases = [
        line("torch.nn.functional.scaled_dot_product_attention", f"{operands}, dropout_p={p}")
        for p in (0.0, 0.5)
    ]
    rows = run(tmp_path, cases, "--check", "accuracy,layout", "-j", "1")
    assert ["random" in (rows.row(c, "accuracy")["message"] or "") for c in cases] == [False, True]
    assert [rows.row(c, "layout")["verdict"] for c in cases] == ["pass", "skipped"]
