"""Replaces operators that have no CPU kernel by compositions of Paddle's plain ones, or by loops.

They share no code with the references, so that each checks the other.
"""

import inspect
from types import SimpleNamespace

import numpy as np
import paddle
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as F
import paddle.nn.quant as quant


def replaces(module):
    """The function gets the original's arguments as attributes."""

    def install(function):
        signature = inspect.signature(getattr(module, function.__name__))

        def call(*positional, **keywords):
            bound = signature.bind(*positional, **keywords)
            bound.apply_defaults()
            return function(SimpleNamespace(**bound.arguments))

        setattr(module, function.__name__, call)

    return install


def plus(x, y):
    return x if y is None else x + y


def norm(x, scale, bias, epsilon):
    return F.layer_norm(x, x.shape[-1:], scale, bias, epsilon)


def drop(x, rate, a):
    return F.dropout(x, rate, training=a.training, mode=a.mode)


def quantised(x, scale, a):
    if scale <= 0:
        return x
    return paddle.round(x * a.quant_max_bound * scale).clip(-127, 127).astype("int8")


def smoothed(x, shift, smooth):
    return x if shift is None else (x + shift) * smooth


def attention(q, k, v, bias=0.0):
    """[heads, length, size]; `bias` is added to the scores."""
    k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    return F.softmax(paddle.matmul(q, k, transpose_y=True) / q.shape[-1] ** 0.5 + bias) @ v


def barrier(visible):
    return paddle.to_tensor(np.where(visible, 0, -np.inf), "float32")


def turned(x, cos, sin, adjacent):
    size = x.shape[-1]
    turn = np.zeros((size, size), "float32")
    for pair in range(size // 2):
        i, j = (2 * pair, 2 * pair + 1) if adjacent else (pair, pair + size // 2)
        turn[j, i], turn[i, j] = -1, 1
    return x * cos + x @ paddle.to_tensor(turn) * sin


@replaces(fused)
def fused_matmul_bias(a):
    return paddle.matmul(a.x, a.y, a.transpose_x, a.transpose_y) + a.bias


@replaces(fused)
def fused_linear(a):
    return F.linear(a.x, a.weight.T if a.transpose_weight else a.weight, a.bias)


@replaces(fused)
def fused_linear_activation(a):
    out = paddle.matmul(a.x, a.y, a.trans_x, a.trans_y) + a.bias
    return F.gelu(out) if a.activation == "gelu" else F.relu(out)


@replaces(fused)
def fused_bias_act(a):
    x = a.x if a.dequant_scales is None else a.x.astype("float32") * a.dequant_scales
    x = plus(x, a.bias)
    gate, linear = x.chunk(2, -1)
    out = {"gelu": F.gelu(x), "geglu": F.gelu(gate) * linear, "swiglu": F.swiglu(x)}[a.act_method]
    return quantised(smoothed(out, a.shift, a.smooth), a.quant_scale, a)


@replaces(fused)
def fused_bias_dropout_residual_layer_norm(a):
    total = a.residual + drop(plus(a.x, a.bias), a.dropout_rate, a)
    return norm(total, a.ln_scale, a.ln_bias, a.ln_epsilon)


@replaces(fused)
def fused_feedforward(a):
    x = norm(a.x, a.ln1_scale, a.ln1_bias, a.ln1_epsilon) if a.pre_layer_norm else a.x
    x = getattr(F, a.activation)(F.linear(x, a.linear1_weight, a.linear1_bias))
    x = F.linear(drop(x, a.dropout1_rate, a), a.linear2_weight, a.linear2_bias)
    x = a.x + drop(x, a.dropout2_rate, a)
    return x if a.pre_layer_norm else norm(x, a.ln2_scale, a.ln2_bias, a.ln2_epsilon)


@replaces(fused)
def fused_multi_head_attention(a):
    x = norm(a.x, a.pre_ln_scale, a.pre_ln_bias, a.pre_ln_epsilon) if a.pre_layer_norm else a.x
    if a.transpose_qkv_wb:
        parts = F.linear(x, a.qkv_weight, a.qkv_bias).chunk(3, -1)
        q, k, v = (paddle.stack(part.chunk(a.num_heads, -1), 1) for part in parts)
    else:
        q, k, v = (
            paddle.einsum("bse,hde->bhsd", x, a.qkv_weight[i]) + a.qkv_bias[i].unsqueeze(1)
            for i in range(3)
        )
    if a.cache_kv is not None:
        k, v = paddle.concat([a.cache_kv[0], k], 2), paddle.concat([a.cache_kv[1], v], 2)
    heads = attention(q, k, v, 0.0 if a.attn_mask is None else a.attn_mask).unbind(1)
    x = a.x + F.linear(paddle.concat(heads, -1), a.linear_weight, a.linear_bias)
    x = x if a.pre_layer_norm else norm(x, a.ln_scale, a.ln_bias, a.ln_epsilon)
    return x if a.cache_kv is None else (x, paddle.stack([k, v]).detach())


@replaces(F)
def rms_norm(a):
    inverse = paddle.rsqrt((a.input * a.input).mean(-1, keepdim=True) + a.eps)
    return a.input * inverse * a.weight, inverse.squeeze(-1).detach()


@replaces(fused)
def fused_rotary_position_embedding(a):
    def embed(x):
        x = x.transpose([1, 0, 2, 3]) if a.time_major else x
        length, size = x.shape[1], x.shape[3]
        if a.sin is None:
            angles = np.outer(range(length), a.rotary_emb_base ** (-np.arange(0, size, 2) / size))
            tables = [paddle.to_tensor(f(angles).repeat(2, 1), "float32") for f in (np.cos, np.sin)]
        else:
            tables = [table.reshape([-1, size]) for table in (a.cos, a.sin)]
        if a.position_ids is not None:
            tables = [F.embedding(a.position_ids, table) for table in tables]
        x = turned(x, *(table.unsqueeze(-2) for table in tables), a.use_neox_rotary_style)
        return x.transpose([1, 0, 2, 3]) if a.time_major else x

    return [None if x is None else embed(x) for x in (a.q, a.k, a.v)]


@replaces(fused)
def blha_get_max_len(a):
    return a.seq_lens_encoder.max(keepdim=True), a.seq_lens_decoder.max(keepdim=True)


@replaces(paddle.incubate)
def softmax_mask_fuse_upper_triangle(a):
    return F.softmax(a.x + barrier(np.tri(a.x.shape[-1])))


@replaces(F)
def flashmask_attention(a):
    bounds = a.startend_row_indices.numpy()
    length = a.query.shape[1]
    visible = np.ones((*bounds.shape[:2], length, length), bool)
    for b, h, j in np.ndindex(bounds.shape[:3]):
        column, own = visible[b, h, :, j], bounds[b, h, j]
        if a.causal:
            column[:j] = column[own[0] : own[1] if len(own) == 2 else None] = False
        elif len(own) == 2:
            column[own[0] :] = column[: own[1]] = False
        else:
            column[own[0] : own[1]] = column[own[2] : own[3]] = False
    return F.scaled_dot_product_attention(a.query, a.key, a.value, barrier(visible))


@replaces(F)
def sparse_attention(a):
    offsets, columns = a.sparse_csr_offset.numpy(), a.sparse_csr_columns.numpy()
    visible = np.zeros((*a.query.shape[:3], a.query.shape[2]))
    for b, h, i in np.ndindex(visible.shape[:3]):
        visible[b, h, i, columns[b, h, offsets[b, h, i] : offsets[b, h, i + 1]]] = 1
        visible[b, h, i] *= a.key_padding_mask.numpy()[b] * a.attn_mask.numpy()[i]
    return attention(a.query, a.key, a.value, barrier(visible))


@replaces(fused)
def variable_length_memory_efficient_attention(a):
    out = paddle.full_like(a.query, 77)
    for b, (n, m) in enumerate(zip(a.seq_lens.tolist(), a.kv_seq_lens.tolist(), strict=True)):
        bias = barrier(np.tri(n, m)) if a.causal else a.mask[b, :, :n, :m]
        out[b, :, :n] = attention(a.query[b, :, :n], a.key[b, :, :m], a.value[b, :, :m], bias)
    return out


@replaces(fused)
@paddle.no_grad()
def masked_multihead_attention(a):
    _, batch, heads, capacity, size = a.cache_kv.shape
    qkv = plus(a.x.reshape([batch, 3, heads, size]), a.bias)
    cache, rows = a.cache_kv.numpy(), []
    for b in range(batch):
        step = (
            a.src_mask.shape[-1] - 1 if a.sequence_lengths is None else a.sequence_lengths[b].item()
        )
        q, k, v = qkv[b]
        if a.rotary_emb_dims:
            cos, sin = a.rotary_tensor[:, b, 0]
            q, k = (turned(t, cos, sin, not a.use_neox_rotary_style) for t in (q, k))
        t, d = np.ogrid[: step + 1, :size]
        places = d // 4 * capacity * 4 + t * 4 + d % 4
        keys = cache[0, b].reshape(heads, -1)
        keys[:, places[step]], cache[1, b, :, step] = k.numpy(), v.numpy()
        past = map(paddle.to_tensor, (keys[:, places], cache[1, b, :, : step + 1]))
        rows.append(attention(q.unsqueeze(1), *past, a.src_mask[b, :, :, : step + 1]).flatten())
    a.cache_kv[:] = paddle.to_tensor(cache)
    out = smoothed(paddle.stack(rows), a.out_shift, a.out_smooth)
    return quantised(out, a.out_scale, a), a.cache_kv, None


@replaces(fused)
@paddle.no_grad()
def block_multihead_attention(a):
    """A token at a time, placed by the offsets, which the reference does not read."""
    _, kv_heads, _, size = a.key_cache.shape
    rows = []
    for token, qkv in enumerate(plus(a.qkv, a.qkv_bias)):
        b, position = divmod(token + int(a.padding_offsets[token]), a.max_seq_len)
        assert int(a.cu_seqlens_q[b]) + position == token
        position += int(a.seq_lens_decoder[b])
        q, k, v = qkv.reshape([-1, size]).split([-1, kv_heads, kv_heads])
        if a.rope_emb is not None:
            cos, sin = a.rope_emb[:, 0, position].repeat_interleave(2, -1)
            q, k = turned(q, cos, sin, True), turned(k, cos, sin, True)
        past = []
        for cache, new in ((a.key_cache, k), (a.value_cache, v)):
            blocks = a.block_tables[b].tolist()
            cache[blocks[position // a.block_size], :, position % a.block_size] = new
            past.append(paddle.concat([cache[block] for block in blocks], 1)[:, : position + 1])
        bias = 0.0 if a.tgt_mask is None else a.tgt_mask[b]
        rows.append(attention(q.unsqueeze(1), *past, bias).flatten())
    return paddle.stack(rows), a.qkv, a.key_cache, a.value_cache


@replaces(F)
def moe_permute(a):
    routes = a.expert_routemap_topk.numpy()
    row_map = np.full((len(routes), a.num_experts), -1, "int32")
    rows, probabilities = [], []
    for expert in range(a.num_experts):
        for token, choice in np.argwhere(routes == expert).tolist():
            row_map[token, expert] = len(rows)
            rows.append(a.hidden_states[token])
            probabilities.append(float(a.expert_prob_topk[token, choice]))
        while len(rows) % a.padding_alignment:
            rows.append(paddle.zeros_like(rows[0]))
            probabilities.append(0.0)
    return paddle.stack(rows), paddle.to_tensor(row_map), paddle.to_tensor(probabilities), None


@replaces(F)
def moe_unpermute(a):
    total = paddle.zeros([a.total_zipped_tokens, a.hidden_states_unzipped.shape[1]])
    probabilities = paddle.zeros(a.expert_routemap_topk.shape)
    for token, choice in np.argwhere(a.expert_routemap_topk.numpy() >= 0).tolist():
        row = int(a.zipped_expertwise_rowmap[token, int(a.expert_routemap_topk[token, choice])])
        total[token] += a.hidden_states_unzipped[row]
        probabilities[token, choice] = a.token_prob_unzipped[row]
    return total, probabilities


@replaces(fused)
def fp8_quant_blockwise(a):
    height = 1 if a.quant_method == "1x128" else 128
    x = a.x.numpy()
    scales = np.empty((len(x) // height, x.shape[1] // 128), "float32")
    for i, j in np.ndindex(scales.shape):
        block = x[i * height : (i + 1) * height, j * 128 : (j + 1) * 128]
        scales[i, j] = 2 ** np.ceil(np.log2(np.abs(block).max() / 448))
        block /= scales[i, j]
    if height == 1:
        scales = np.pad(scales, [(0, -len(x) % 4), (0, 0)], constant_values=77)
    scales = scales.T.copy() if a.output_scale_transpose else scales
    return paddle.to_tensor(x).astype("float8_e4m3fn"), paddle.to_tensor(scales)


@replaces(fused)
def fused_act_dequant(a):
    blocks = a.x.astype("float32").reshape([0, -1, 128]) * a.x_scale.unsqueeze(-1)
    return blocks.flatten(1).astype("bfloat16")


@replaces(quant)
def weight_only_linear(a):
    """Learns the layout from the real `weight_quantize`, one bit of each position at a time."""
    bits = int(a.weight_dtype[3:])
    rows, columns = a.weight.shape[1], a.weight.shape[0] * 8 // bits

    def items(stored):
        data = stored.numpy().view("uint8").ravel().astype(int)
        return (data if bits == 8 else np.stack([data % 16, data // 16], 1).ravel()) - 2 ** (
            bits - 1
        )

    positions = np.arange(rows * columns).reshape(rows, columns)
    places = np.zeros(rows * columns, int)
    for bit in range(int(positions.max()).bit_length()):
        signs = paddle.to_tensor((positions >> bit & 1) * 2.0 - 1).astype("float16")
        stored, _ = quant.weight_quantize(signs, f"weight_only_int{bits}", a.arch)
        places += (items(stored) > 0) << bit
    levels = np.empty(rows * columns, "float32")
    levels[places] = items(a.weight)
    return F.linear(a.x, paddle.to_tensor(levels.reshape(rows, columns)) * a.weight_scale, a.bias)


def fused_linear_param_grad_add(x, dout, dweight, dbias, multi_precision, has_bias):
    dweight.add_(paddle.einsum("bsi,bso->io", x, dout))
    return dweight, dout.sum([0, 1])


paddle._C_ops.fused_linear_param_grad_add = fused_linear_param_grad_add
