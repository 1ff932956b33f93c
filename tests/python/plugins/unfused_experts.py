"""More operators without a CPU kernel, as loops and compositions of Paddle's plain ones."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import paddle.nn.quant as quant

_unfused = runpy.run_path(str(Path(__file__).with_name("unfused.py")))
replaces, attention, barrier = (_unfused[name] for name in ("replaces", "attention", "barrier"))


def module(name):
    return importlib.import_module(f"paddle.incubate.nn.functional.{name}")


def ints(values, dtype="int32"):
    return paddle.to_tensor(np.array(values, dtype))


def rows_of(x, tokens):
    """A token of len(x) stands for a row of zeros."""
    return paddle.concat([x, paddle.zeros_like(x[:1])]).index_select(ints(tokens))


def queues(chosen, count, by_choice=True):
    pairs = list(np.ndindex(*chosen.shape))
    pairs.sort(key=lambda pair: pair[::-1] if by_choice else pair)
    return [[pair for pair in pairs if chosen[pair] == expert] for expert in range(count)]


def seat(x, weights, seats):
    """`seats` has a token and its choice, or None, for each row."""
    index, kept = np.zeros(weights.shape, "int32"), np.zeros(weights.shape, "float32")
    for row, pair in enumerate(seats):
        if pair:
            index[pair], kept[pair] = row, 1
    tokens = [pair[0] if pair else len(x) for pair in seats]
    return rows_of(x, tokens), weights * paddle.to_tensor(kept), ints(index.T), ints(tokens)


def padded(queue, length):
    return queue + [None] * (length - len(queue))


def dispatch(a, use_pad):
    scores = a.gate_logits if a.corr_bias is None else a.gate_logits + a.corr_bias
    chosen = scores.topk(a.k)[1]
    waiting = queues(chosen.numpy(), scores.shape[1], use_pad)
    seats = [s for q in waiting for s in padded(q[: a.capacity], a.capacity if use_pad else len(q))]
    y, weights, index, _ = seat(a.x, a.gate_logits.take_along_axis(chosen, 1), seats)
    return y, weights, index, ints(np.cumsum([*map(len, waiting)]), "int64"), chosen.astype("int32")


@replaces(fused)
def moe_gate_dispatch(a):
    return dispatch(a, a.use_pad)


@replaces(fused)
def moe_gate_dispatch_permute(a):
    y, *rest = dispatch(a, True)
    experts = y.split(a.gate_logits.shape[1])
    stages = len(experts) // a.world_size
    return paddle.stack([paddle.concat(experts[stage::stages]) for stage in range(stages)]), *rest


def float8(x, height, powers_of_two=False):
    x = x.astype("float32").numpy()
    scales = np.ones((-(-len(x) // height), -(-x.shape[1] // 128)), "float32")
    for i, j in np.ndindex(*scales.shape):
        block = x[i * height : (i + 1) * height, j * 128 : (j + 1) * 128]
        if block.any():
            factor = np.float32(448) / abs(block).max()
            factor = 2 ** np.floor(np.log2(factor)) if powers_of_two else factor
            block *= factor
            scales[i, j] = 1 / factor
    return paddle.to_tensor(x).astype("float8_e4m3fn"), paddle.to_tensor(scales)


@replaces(fused)
def moe_gate_dispatch_and_quant(a):
    y, *rest = dispatch(a, a.use_pad)
    return *float8(y, 1, a.use_pow2_scale), *rest


@replaces(fused)
def moe_gate_dispatch_partial_nosoftmaxtopk(a):
    waiting = queues(a.expert_id.numpy(), a.num_experts)
    seats, local = [], [0] * a.num_experts
    for expert in range(a.expert_start_index, a.expert_end_index):
        queue = waiting[expert]
        kept = sorted(queue[-a.capacity :] if a.reverse_token_drop else queue[: a.capacity])
        seats += padded(kept, a.capacity) if a.use_pad else kept
        local[expert] = len(queue if a.use_pad else kept)
    sizes = [*map(len, waiting)]
    return *seat(a.x, a.combine_weights, seats), ints(sizes, "int64"), ints(local, "int64")


@replaces(fused)
def moe_combine(a):
    pairs = zip(a.scatter_index.unbind(1), a.combine_weights.unbind(1), strict=True)
    return sum(a.x.index_select(index) * weight[:, None] for index, weight in pairs)


@replaces(fused)
def cal_aux_loss(a):
    # Paddle's own composition, which it uses on Kunlunxin.
    return module("cal_aux_loss").math_cal_aux_loss(**vars(a))


@replaces(fused)
def int_bincount(a):
    return ints([(a.x.numpy() == value).sum() for value in range(a.low, a.high)], a.dtype)


@replaces(fused)
def expand_modality_expert_id(a):
    ids, local = a.expert_id.numpy(), a.num_expert_per_modality
    for token, choice in np.ndindex(*ids.shape):
        rank, expert = divmod(ids[token, choice] + choice * a.group_size * a.is_group_expert, local)
        ids[token, choice] = (2 * rank + a.modality_offset) * local + expert
    return ints(ids)


@replaces(fused)
def build_src_rank_and_local_expert_id(a):
    counts = enumerate(a.expert_num_global)
    pairs = [divmod(expert, a.num_local_experts) for expert, count in counts for _ in range(count)]
    return ints(pairs).unbind(1)


@replaces(fused)
def fused_stack_transpose_quant(a):
    return float8(paddle.concat([x.T if a.transpose else x for x in a.x]), 128)


def by_expert(x, a):
    pieces = [float8(part.T, 1, a.pow_2_scales) for part in x.split(a.tokens_per_expert)]
    return [values for values, _ in pieces], [scales.T for _, scales in pieces]


def restored(x, scales, height):
    scales = scales.repeat_interleave(height, 0).repeat_interleave(128, 1)
    return x.astype("float32") * scales[: x.shape[0], : x.shape[1]]


@replaces(fused)
def fused_transpose_split_quant(a):
    x = a.x if a.input_scales is None else restored(a.x, a.input_scales, 1).astype("bfloat16")
    return by_expert(x.astype("float32"), a)


@replaces(fused)
def fused_transpose_wlch_split_quant(a):
    return by_expert(paddle.concat([layer.flatten(0, 1) for layer in a.x.unbind(1)]), a)


def swiglu(x):
    gate, linear = x.chunk(2, -1)
    return gate * F.sigmoid(gate) * linear


@replaces(fused)
def fused_weighted_swiglu_act_quant(a):
    return float8(swiglu(a.x) * a.prob, 1, a.using_pow2_scaling)


@replaces(fused)
def fused_swiglu_weighted_bwd(a):
    x, weights = (t.detach() for t in (a.o1, a.unzipped_probs))
    x.stop_gradient = weights.stop_gradient = False
    with paddle.enable_grad():
        out = swiglu(x) * weights
    return *paddle.grad(out, [x, weights], a.do2_s.detach()), out.detach()


@replaces(fused)
def fp8_gemm_blockwise(a):
    left, right = (
        restored(x, scales.T, 1) if by_rows else restored(x, scales, 128)
        for x, scales, by_rows in (
            (a.a, a.a_decode_scale, a.is_a_1d_scaled),
            (a.b, a.b_decode_scale, a.is_b_1d_scaled),
        )
    )
    return (left @ right.T).astype(a.out_dtype).detach()


@replaces(paddle.linalg)
def fp8_fp8_half_gemm_fused(a):
    product = paddle.matmul(a.x.astype("float32"), a.y.astype("float32"), False, a.transpose_y)
    return F.relu(a.scale * product + a.bias.astype("float32")).astype(a.output_dtype).detach()


@replaces(quant)
def llm_int8_linear(a):
    x = a.x.numpy()
    outliers = (abs(x) > a.threshold).any(0)
    for row in x:
        step = abs(row[abs(row) <= a.threshold]).max() / 127
        row[~outliers] = np.round(row[~outliers] / step) * step
    weight = a.weight.numpy() * a.weight_scale.numpy()[:, None]
    return paddle.to_tensor(x @ weight.T + a.bias.numpy())


@replaces(quant)
def weight_dequantize(a):
    """The weights are what a product with the identity gives."""
    rows, bits = paddle.eye(a.x.shape[1]), a.algo.removeprefix("weight_only_")
    bias = paddle.zeros_like(a.scale)
    return quant.weight_only_linear(rows, a.x, bias, a.scale, bits, 80).detach()


@replaces(fused)
def fast_ln(a):
    x = a.x.detach()
    out = F.layer_norm(a.x, x.shape[-1:], a.scale, a.bias, a.epsilon)
    return out, x.mean(-1), (x.var(-1, unbiased=False) + a.epsilon).rsqrt()


@replaces(fused)
def fast_rms_norm(a):
    inverse = ((a.x * a.x).sum(-1) / a.x.shape[-1] + a.epsilon) ** -0.5
    return a.x * inverse[..., None] * a.scale, inverse.detach()


@replaces(fused)
def fused_rms_norm_ext(a):
    return fused.fast_rms_norm(a.x, a.scale, a.epsilon)


@replaces(fused)
def fused_multi_transformer(a):
    x, shared = a.x, {"pre_layer_norm": a.pre_layer_norm, "training": False}
    for i, qkv in enumerate(a.qkv_weights):
        x = fused.fused_multi_head_attention(
            x,
            qkv,
            a.linear_weights[i],
            pre_ln_scale=a.ln_scales[i],
            pre_ln_bias=a.ln_biases[i],
            ln_scale=a.ln_scales[i],
            ln_bias=a.ln_biases[i],
            qkv_bias=a.qkv_biases[i],
            linear_bias=a.linear_biases[i],
            attn_mask=a.attn_mask,
            **shared,
        )
        linear = (a.ffn1_weights[i], a.ffn2_weights[i], a.ffn1_biases[i], a.ffn2_biases[i])
        norms = (a.ffn_ln_scales[i], a.ffn_ln_biases[i]) * 2
        x = fused.fused_feedforward(x, *linear, *norms, activation=a.activation, **shared)
    return x.detach()


@replaces(fused)
def cross_entropy_with_softmax_bwd_w_downcast(a):
    logits = a.softmax.detach().log()
    logits.stop_gradient = False
    with paddle.enable_grad():
        loss = F.cross_entropy(logits, a.label, reduction="none")
    return paddle.grad(loss, logits, a.loss_grad.detach())[0].astype("bfloat16")


@replaces(fused)
def embedding_grad_add_to_(a):
    table = a.main_grad_.numpy()
    for token, row in zip(a.token_indices.numpy(), a.out_grad.numpy(), strict=True):
        table[token] += row
    with paddle.no_grad():
        return a.main_grad_.copy_(paddle.to_tensor(table))


@replaces(paddle.Tensor)
def top_p_sampling(a):
    draw, ids = np.random.default_rng(paddle.randint(0, 1 << 30).item()), []
    for row, reach in zip(a.x.numpy().astype(float), a.ps.numpy().astype(float), strict=True):
        shares = np.zeros_like(row)
        for token in np.argsort(-row):
            if (left := reach - shares.sum()) > 1e-9:
                shares[token] = min(row[token], left) if a.mode == "truncated" else row[token]
        ids.append([draw.choice(len(row), p=shares / shares.sum())])
    ids = ints(ids, "int64")
    return a.x.detach().take_along_axis(ids, 1), ids


@replaces(F)
def flash_attn_varlen_qkvpacked(a):
    pieces = []
    for number, length in enumerate(np.diff(a.cu_seqlens_q.numpy()).tolist()):
        first = number * a.max_seqlen_q if a.varlen_padded else int(a.cu_seqlens_q[number])
        *groups, k, v = a.qkv[first : first + length].transpose([1, 2, 0, 3]).unbind()
        q = paddle.concat(groups) * a.scale * k.shape[-1] ** 0.5
        out = attention(q, k, v, barrier(np.tri(length) + (not a.causal))).transpose([1, 0, 2])
        pieces.append(out)
        if a.varlen_padded and length < a.max_seqlen_q:
            pieces.append(paddle.zeros([a.max_seqlen_q - length, *out.shape[1:]]))
    return paddle.concat(pieces), None


@replaces(F)
def flash_attention_v3_varlen(a):
    """All sequences at once, under one mask."""
    starts = a.cu_seqlens_q.tolist(), a.cu_seqlens_k.tolist()
    visible = np.zeros((len(a.query), len(a.key)), bool)
    for i, j in np.ndindex(*visible.shape):
        own, other = (np.searchsorted(s, n, "right") for s, n in zip(starts, (i, j), strict=True))
        ahead = (j - starts[1][other]) - (i - starts[0][own])
        before, after = a.window_size[0], 0 if a.causal else a.window_size[1]
        near = (before < 0 or -ahead <= before) and (after < 0 or ahead <= after)
        visible[i, j] = own == other and near
    heads = a.query.shape[1]
    k, v = (t.repeat_interleave(heads // t.shape[1], 1) for t in (a.key, a.value))
    scores = paddle.einsum("ihd,jhd->hij", a.query, k) / k.shape[2] ** 0.5
    scores = (a.softcap * (scores / a.softcap).tanh() if a.softcap else scores) + barrier(visible)
    return paddle.einsum("hij,jhd->ihd", F.softmax(scores), v), scores.detach().logsumexp(-1)
