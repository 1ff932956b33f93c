"""References whose kernels are not in a CPU build, against independent unfused compositions."""

import pytest
from runner import PLUGINS, line, run

FUSED = "paddle.incubate.nn.functional"
F = "paddle.nn.functional"
QKV = "f32[2,6,2,4], f32[2,6,2,4], f32[2,6,2,4]"
HEADS_FIRST = "f32[2,4,6,8], f32[2,2,6,8], f32[2,2,6,8], i32[2], i32[2]"
INFERENCE = 'training=False, mode="downscale_in_infer"'


def blocks(tokens, rest):
    caches = "f32[6,2,4,8], f32[6,2,4,8]"
    lengths = f"i32[2], i32[2], i32[2], i32[{tokens}], i32[2], i32[3], i32[3], i32[2,3]"
    return f"f32[{tokens},64], {caches}, {lengths}, block_size=4, max_seq_len=8, {rest}"


DIFFERENTIABLE = {
    f"{FUSED}.fused_matmul_bias": ["f32[4,3], f32[5,4], f32[5], True, True"],
    f"{FUSED}.fused_linear": ["f32[2,3,4], f32[5,4], f32[5], True"],
    f"{FUSED}.fused_linear_activation": [
        'f32[3,4], f32[4,5], f32[5], activation="gelu"',
        'f32[4,3], f32[4,5], f32[5], True, False, "relu"',
    ],
    f"{FUSED}.fused_bias_dropout_residual_layer_norm": [
        f"f32[2,3,8], f32[2,3,8], f32[8], f32[8], f32[8], 0.25, {INFERENCE}"
    ],
    f"{FUSED}.fused_feedforward": [
        f"f32[2,3,4], f32[4,6], f32[6,4], f32[6], {'f32[4], ' * 5}0.1, 0.3, {INFERENCE}",
        f'f32[2,3,4], f32[4,6], f32[6,4], f32[6], {"f32[4], " * 5}0, 0, "gelu", 1e-3, 1e-5, True',
    ],
    f"{FUSED}.fused_multi_head_attention": [
        "f32[2,3,8], f32[3,2,4,8], f32[8,8], True, f32[8], f32[8], qkv_bias=f32[3,2,4],"
        " cache_kv=f32[2,2,2,2,4], attn_mask=f32[2,1,3,5], training=False",
        "f32[2,3,8], f32[8,24], f32[8,8], ln_scale=f32[8], qkv_bias=f32[24], linear_bias=f32[8],"
        " training=False, num_heads=2, transpose_qkv_wb=True",
    ],
    f"{F}.rms_norm": ["f32[2,3,8], [8], f32[8], 0.01"],
    f"{FUSED}.fused_rotary_position_embedding": [
        "f32[2,5,4,8], rotary_emb_base=100.0",
        "f32[2,5,4,8], f32[2,5,2,8], None, f32[5,8], f32[5,8], i64[2,5], False",
        "f32[5,2,4,8], None, f32[5,2,1,8], f32[1,5,1,8], f32[1,5,1,8], time_major=True",
    ],
    "paddle.incubate.softmax_mask_fuse_upper_triangle": ["f32[1,2,32,32]"],
    f"{F}.flashmask_attention": [
        f"{QKV}, i32[2,1,6,1], causal=True",
        f"{QKV}, i32[2,2,6,2], causal=True",
        f"{QKV}, i32[2,1,6,2]",
        f"{QKV}, i32[2,2,6,4]",
    ],
    f"{F}.sparse_attention": [
        "f32[2,2,8,4], f32[2,2,8,4], f32[2,2,8,4], i32[2,2,9], i32[2,2,27], f32[2,8], f32[8,8]"
    ],
    "paddle.nn.quant.weight_only_linear": [
        f'f32[3,128], i8[{rows},128], f32[32], f32[32], "{dtype}", {arch}'
        for rows, dtype in ((32, "int8"), (16, "int4"))
        for arch in (70, 80)
    ],
    # The kernels have no backward, but a gradient that a subject does return is judged.
    f"{FUSED}.fused_bias_act": [
        'f32[3,8], f32[8], act_method="swiglu"',
        "f32[3,8]",
    ],
    f"{FUSED}.variable_length_memory_efficient_attention": [
        f"{HEADS_FIRST}, f32[2,1,7,7]",
        f"{HEADS_FIRST}, causal=True",
    ],
    f"{F}.moe_permute": ["f32[6,8], None, i32[6,2], f32[6,2], 4, [4,1,0,5], 4"],
    f"{F}.moe_unpermute": ["f32[16,8], i32[6,4], i32[6,2], f32[16], 6, 4"],
    f"{FUSED}.fused_act_dequant": ["f8[4,256], f32[4,2]"],
    "paddle._C_ops.fused_linear_param_grad_add": [
        "f32[2,3,4], f32[2,3,5], f32[4,5], None, True, True"
    ],
}
FORWARD_ONLY = {
    f"{FUSED}.fused_bias_act": [
        'i32[30,8], f32[8], f32[8], f32[4], f32[4], "geglu", "fp32", 0.5, 1, 127.0, -127.0',
    ],
    f"{FUSED}.blha_get_max_len": ["i32[10], i32[10], f32[10]"],
    f"{FUSED}.masked_multihead_attention": [
        "f32[2,48], f32[2,2,2,9,8], f32[3,2,8], f32[2,1,1,7], out_shift=f32[16],"
        " out_smooth=f32[16], out_scale=0.5",
        "f32[2,48], f32[2,2,2,9,8], None, f32[2,1,1,9], None, i32[2,1], f32[2,2,1,1,8],"
        " rotary_emb_dims=1, use_neox_rotary_style=True",
    ],
    f"{FUSED}.block_multihead_attention": [
        blocks(11, "rope_emb=f32[2,1,12,1,4], qkv_bias=f32[64]"),
        blocks(2, "rope_emb=f32[2,1,12,1,4]"),
        blocks(2, "tgt_mask=f32[2,4,1,7]"),
    ],
    f"{FUSED}.fp8_quant_blockwise": [
        "f32[6,256]",
        'f32[128,256], output_scale_transpose=False, quant_method="128x128"',
    ],
}
HIDDEN_DROPOUT = line(f"{FUSED}.fused_feedforward", "f32[2,3,4], f32[4,6], f32[6,4]")


def lines(table):
    return [line(api, arguments) for api, forms in table.items() for arguments in forms]


@pytest.fixture(scope="module")
def unfused(tmp_path_factory):
    cases = [*lines(DIFFERENTIABLE), *lines(FORWARD_ONLY), HIDDEN_DROPOUT]
    return run(tmp_path_factory.mktemp("unfused"), cases, "--plugin", PLUGINS / "unfused.py")


@pytest.mark.parametrize("case", lines(DIFFERENTIABLE) + lines(FORWARD_ONLY))
def test_the_reference_agrees_with_the_composition(unfused, case):
    row = unfused[case]
    assert row["verdict"] == "pass", row["message"]
    assert bool(row["gradients_compared"]) == (case in lines(DIFFERENTIABLE))


def test_dropout_whose_mask_is_hidden_is_not_judged(unfused):
    assert unfused[HIDDEN_DROPOUT]["verdict"] == "unchecked"
