"""Sound PyTorch calls of the kinds that generated lines bring, which must be no findings."""

from runner import line, run

FROZEN = 'Tensor([3],"float64",stop_gradient=True), Tensor([3],"float64")'


def verdicts(folder, lines, *flags):
    done = run(folder, lines, *flags)
    return [done[text]["verdict"] for text in lines]


def test_frozen_receivers_and_integers_that_become_floats(tmp_path):
    lines = [
        f"torch.Tensor.mul_({FROZEN})",
        line("torch.Tensor.igamma_", "f64[3], f64[3]"),
        'torch.special.sinc(Tensor([1],"int16",range=[7, 7]))',
        'torch.special.airy_ai(Tensor([90],"int64",range=[-100, -10]))',
    ]
    done = run(tmp_path, lines)
    assert [done[text]["verdict"] for text in lines] == ["pass"] * 4
    assert done[lines[0]]["gradients_compared"] == 1


def test_a_gradient_that_is_no_slope_by_design(tmp_path):
    lines = [
        line("torch.embedding", "f32[1,2], i64[2], scale_grad_by_freq=True"),
        line("torch.fake_quantize_per_tensor_affine", "f32[9], 1.0, 0, -5, 5"),
        # Its gradient is really wrong, and the exact reference says so.
        line("torch.as_strided_scatter", "f32[6], f32[2,2], [2,2], [1,2]"),
    ]
    assert verdicts(tmp_path, lines, "--check=gradient") == ["skipped", "unchecked", "mismatch"]


def test_an_estimator_has_no_second_derivative_to_judge(tmp_path):
    lines = [line("torch.fake_quantize_per_tensor_affine", "f32[9], 1.0, 0, -5, 5")]
    assert verdicts(tmp_path, lines, "--check=second_order") == ["unchecked"]


def test_an_integer_that_the_result_cannot_hold(tmp_path):
    lines = [line("torch.cos", "i32[64]"), line("torch.sin", "i64[64]")]
    assert verdicts(tmp_path, lines, "--fills=special") == ["pass", "pass"]


def test_an_index_that_has_no_bound(tmp_path):
    lines = [
        line("torch.nn.functional.one_hot", "i64[3]"),
        line("torch._unsafe_masked_index_put_accumulate", "f32[4], b[2], [i64[2]], f32[2]"),
        line("torch.nn.functional.one_hot", "i64[3], 4"),
    ]
    assert verdicts(tmp_path, lines, "--check=bounds") == ["skipped", "skipped", "pass"]


def test_a_staircase_finer_than_any_step_is_flat(tmp_path):
    lines = [
        line("torch.divide", 'f64[40], f64[40], rounding_mode="trunc"'),
        line("torch.div", 'f64[1], f64[1,11], rounding_mode="floor"'),
    ]
    assert verdicts(tmp_path, lines, "--check=forward_mode", "--values=edge") == ["pass"] * 2


def test_a_remainder_has_the_slope_of_one_tooth(tmp_path):
    lines = [line("torch.remainder", "f64[31,16], 7"), line("torch.remainder", "f64[28], f64[28]")]
    assert verdicts(tmp_path, lines, "--check=second_order", "--values=edge") == ["pass"] * 2


def test_an_unused_output_with_an_infinite_slope(tmp_path):
    lines = [line("torch._foreach_reciprocal_", "[f32[1], f32[]]")]
    assert verdicts(tmp_path, lines, "--check=frozen", "--fills=scaled") == ["pass"]


def test_large_terms_that_cancel_between_steps(tmp_path):
    triplet = line("torch.nn.functional.triplet_margin_loss", "f16[1], f16[1], f16[1]")
    grid = 'Tensor([2,6,8,2],"float32",range=[-1.3, 1.3])'
    sampled = f'torch.grid_sampler_2d(Tensor([2,2,7,17],"float32"), {grid}, 2, 0, False)'
    done = run(tmp_path, [triplet, sampled], "--fills=scaled,special", "--seed=8")
    assert "scaled by 30" not in done[triplet]["message"]
    assert "a large value" not in done[sampled]["message"]


def test_an_exact_zero_has_no_digits_to_lose(tmp_path):
    lines = [line("torch.sinc", "f32[64]"), line("torch.sinc", "f64[64]")]
    done = run(tmp_path, lines, "--values=edge")
    assert [done[text]["message"] for text in lines if done[text]["kind"] == "precision"] == []


def test_attention_is_not_element_wise_and_may_round_a_large_value(tmp_path):
    attention = "torch.nn.functional.scaled_dot_product_attention"
    lines = [line(attention, ", ".join([f"f32[2,3,{length},8]"] * 3)) for length in (1, 4)]
    for row in run(tmp_path, lines, "--fills=special").rows:
        # It does swallow a NaN.
        assert "with NaN in elements 5 and 6 of query" in row["message"]
        assert "a large value" not in row["message"]


def test_second_gradients_that_cancel_to_zero(tmp_path):
    lines = [
        line("torch.Tensor.copysign", "bf16[2], 1.1"),
        line("torch.linalg.norm", "f16[5,1], dim=-1, keepdim=True"),
    ]
    assert verdicts(tmp_path, lines, "--check=second_order", "--seed=7") == ["pass"] * 2


def test_rounding_and_wrapping_that_special_values_bring(tmp_path):
    resampled = line("torch.ops.aten._upsample_bicubic2d_aa", "f32[1,2,1,3], [2,17], False")
    polynomial = line("torch.special.shifted_chebyshev_polynomial_t", "f64[63,8], f64[8]")
    multiple = line("torch.lcm", "i16[1,2,1], i16[1,1,1]")
    done = run(tmp_path, [resampled, polynomial, multiple], "--fills=special", "--seed=7")
    assert "a large value" not in done[resampled]["message"]
    assert "loses its digits" not in done[polynomial]["message"]
    assert done[multiple]["verdict"] == "pass"


def test_gradients_that_cancel_in_every_element(tmp_path):
    lines = [line("torch.renorm", f"f32[1,6,1], 1, 1, 0.{digits}") for digits in range(101, 141)]
    assert set(verdicts(tmp_path, lines)) == {"pass"}


def test_an_optimisers_state_of_another_shape_is_not_judged(tmp_path):
    options = "lr=0.1, lr_decay=0.0, weight_decay=1.0, eps=1.0, maximize=False"
    lines = [line("torch._fused_adagrad_", f"[f32[]], [f32[]], [f32[1]], [f32[]], {options}")]
    assert verdicts(tmp_path, lines) == ["unchecked"]
