"""The references of gates, float8 kernels and FlashAttention, against loops and compositions."""

import pytest
from runner import PLUGINS, line, run

FUSED = "paddle.incubate.nn.functional"
F = "paddle.nn.functional"
SEQUENCES = "f32[9,4,8], f32[16,2,8], f32[16,2,8], i32[3], i32[3], 5, 10"
LAYERS = ", ".join(
    f"[f32[{shape}], f32[{shape}]]"
    for shape in ["8", "8", "3,2,4,8", "3,2,4", "8,8", "8", "8", "8", "8,6", "6", "6,8", "8"]
)

DIFFERENTIABLE = {
    f"{FUSED}.moe_gate_dispatch": [
        "f32[9,5], f32[9,4], f32[4], 2, 3, True",
        "f32[9,5], f32[9,4], None, 3, 5, False",
    ],
    f"{FUSED}.moe_gate_dispatch_permute": ["f32[8,5], f32[8,6], None, 2, 2, 2"],
    f"{FUSED}.moe_gate_dispatch_partial_nosoftmaxtopk": [
        "f32[9,5], f32[9,2], i32[9,2], 2, 4, 4, True, 1, 4, False",
        "f32[9,5], f32[9,2], i32[9,2], 2, 3, 4, False, 0, 3, False",
        "f32[9,5], f32[9,2], i32[9,2], 2, 3, 4, False, 1, 4, True",
    ],
    f"{FUSED}.moe_combine": ["f32[12,8], f32[5,2], i32[5,2]"],
    f"{FUSED}.cal_aux_loss": [
        "f32[8,4], i64[4], None, None, 4, False, 2, 1e-6",
        "f32[8,4], i64[8,4], f32[8], None, 4, False, 2, 1e-6",
        "f32[8,4], i64[8,4], f32[8], b[16], 4, True, 2, 1e-6",
    ],
    f"{FUSED}.fast_ln": ["f32[3,16], f32[16], f32[16], 0.001"],
    f"{FUSED}.fast_rms_norm": ["f32[3,16], f32[16], 0.01"],
    f"{FUSED}.fused_rms_norm_ext": ["f32[3,16], f32[16]"],
    f"{F}.flash_attn_varlen_qkvpacked": [
        "f32[12,4,2,8], i32[3], i32[3], 6, 6, 0.5",
        "f32[15,3,2,8], i32[4], i32[4], 9, 9, 0.25, causal=True, varlen_padded=False",
    ],
    f"{F}.flash_attention_v3_varlen": [
        f"{SEQUENCES}, causal=True",
        f"{SEQUENCES}, window_size=(2,1), softcap=1.5",
    ],
}
FORWARD_ONLY = {
    f"{FUSED}.moe_gate_dispatch_and_quant": ["f32[6,256], f32[6,4], None, 2, 3, True, True"],
    f"{FUSED}.int_bincount": ['i32[40], 2, 9, "int64"'],
    f"{FUSED}.expand_modality_expert_id": ["i32[6,2], 4, 16, 1, True", "i32[6,2], 3, 16, 0, False"],
    f"{FUSED}.build_src_rank_and_local_expert_id": ["i64[6], [2,0,3,1,4,1], 3"],
    f"{FUSED}.fused_stack_transpose_quant": ["[f32[256,128], f32[256,128]]"],
    f"{FUSED}.fused_transpose_split_quant": [
        "f32[384,5], None, [128,256], True",
        "f8[128,130], f32[128,2], [128]",
    ],
    f"{FUSED}.fused_transpose_wlch_split_quant": ["f32[2,3,64,5], [256,128]"],
    f"{FUSED}.fused_weighted_swiglu_act_quant": ["f32[4,300], f32[4,1], True"],
    f"{FUSED}.fused_swiglu_weighted_bwd": ["f32[2,3,8], f32[2,3,4], f32[2,3,1]"],
    f"{FUSED}.fp8_gemm_blockwise": [
        'f8[16,256], f32[2,16], f8[128,256], f32[1,2], "float32", is_b_1d_scaled=False'
    ],
    "paddle.linalg.fp8_fp8_half_gemm_fused": [
        'f8[16,32], f8[48,32], False, True, f16[48], 0.5, "float16", "relu"'
    ],
    "paddle.nn.quant.llm_int8_linear": ["f32[5,64], i8[32,64], f32[32], f32[32], 0.97"],
    "paddle.nn.quant.weight_dequantize": [
        "i8[32,64], f32[32]",
        'i8[16,128], f32[32], "weight_only_int4"',
    ],
    f"{FUSED}.fused_multi_transformer": [
        f"f32[2,3,8], {LAYERS}, attn_mask=f32[2,1,3,3]",
        f'f32[2,3,8], {LAYERS}, False, attn_mask=f32[2,1,3,3], activation="relu"',
    ],
    f"{FUSED}.cross_entropy_with_softmax_bwd_w_downcast": ["i64[2,3,1], f32[2,3,8], f32[2,3,1]"],
    f"{FUSED}.embedding_grad_add_to_": ["i32[9], f32[5,8], f32[9,8]"],
    "paddle.Tensor.top_p_sampling": [
        "f32[2000,6], f32[2000]",
        'f32[2000,6], f32[2000], mode="non-truncated"',
    ],
}


def lines(table):
    return [line(api, arguments) for api, forms in table.items() for arguments in forms]


@pytest.fixture(scope="module")
def unfused(tmp_path_factory):
    cases = lines(DIFFERENTIABLE) + lines(FORWARD_ONLY)
    plugin = PLUGINS / "unfused_experts.py"
    return run(tmp_path_factory.mktemp("experts"), cases, "--plugin", plugin)


@pytest.mark.parametrize("case", lines(DIFFERENTIABLE) + lines(FORWARD_ONLY))
def test_the_reference_agrees_with_the_composition(unfused, case):
    row = unfused[case]
    assert row["verdict"] == "pass", row["message"]
    assert row["gradients_compared"] or case not in lines(DIFFERENTIABLE)
