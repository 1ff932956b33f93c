"""The legal calls of PyTorch's layers and losses."""

from opdiff._ops.torch_common import forms, legal_calls

_BATCH = "B: [] | [size(0, 5)] | [size(1, 5)]"
_REDUCTION = 'reduction: "none" | "mean" | "sum"'
_LOSS = f"{_REDUCTION}; size_average, reduce: absent"
_PAIR = f"input, target: T[...]; {_LOSS}"
_CLASSES = f"C: size(1); weight: T[C]; {_LOSS}"
_CHANNELS = "input: T[size(2, 9), C, shape(0, 3, 1)]; C: size(1); weight, bias: T[C]"
_STATISTICS = "running_mean, running_var: T[C]; momentum: 0.0..1.0; eps: 1e-5 | 0.1"
_TRAILING = "S: shape(1, 3, 1); input: T[shape(0, 2), S]; normalized_shape: S; weight: T[S]"
_HEADS = (
    "query: T[B, H * G, L, D]; key: T[B, H, S, D]; value: T[B, H, S, E]; B, H: 1..3;"
    " L, S, D: size(1, 70); scale: 0.1..1.0; dropout_p: absent"
)


def _spatial(rank: int) -> dict[str, str]:
    """The layers that have a function for each number of spatial axes."""
    d, most = f"{rank}d", (130, 33, 9)[rank - 1]
    room = f"many(size(0, {most}), {rank})"
    extents = f"many(size(1, {most}), {rank})"
    planes = f"{_BATCH}; C: size(1, 9)"
    filters = (
        f"{_BATCH}; groups: 1..3; C, O: size(1, 17); K: many(1..3, {rank}); bias: T[O * groups];"
        f" dilation: per(1..2, {rank}); T: Inexact"
    )
    convolution = (
        f"{filters}; weight: T[O * groups, C, K];"
        f" input: T[B, C * groups, dilation * (K - 1) + 1 + {room}]"
    )
    window = (
        f"{planes}; K: many(1..4, {rank}); kernel_size: K; stride: per(1..3, {rank});"
        " padding: 0..K / 2"
    )
    dilated = (
        f"{window}; dilation: per(1..2, {rank}); input: T[B, C, dilation * (K - 1) + 1 + {room}]"
    )
    adaptive = f"{planes}; input: T[B, C, {extents}]; output_size: per(1..9, {rank})"
    return {
        f"conv{d}": forms(
            convolution,
            f"stride: per(1..3, {rank}); padding: per(0..2, {rank})",
            'stride: absent; padding!: "same" | "valid"',
        ),
        f"conv_transpose{d}": f"{filters}; weight: T[C * groups, O, K]; stride: per(1..3, {rank});"
        f" padding: per(0..1, {rank}); output_padding: 0..stride - 1;"
        f" input: T[B, C * groups, 2 + {extents}]",
        f"F.avg_pool{d}": f"{window}; input: T[B, C, K + {room}]"
        + "; divisor_override: 1..5" * (rank > 1),
        f"F.max_pool{d} F.max_pool{d}_with_indices": dilated,
        f"F.adaptive_avg_pool{d} F.adaptive_max_pool{d}"
        f" F.adaptive_max_pool{d}_with_indices": adaptive,
        f"F.max_unpool{d}": f"{planes}; S: {extents}; input: T[B, C, S]; indices: i64[B, C, S];"
        f" kernel_size: many(2..3, {rank}); stride: many(1..3, {rank})",
    }


def _fractional(rank: int) -> dict[str, str]:
    name = f"F.fractional_max_pool{rank}d"
    return {
        f"{name} {name}_with_indices": f"kernel_size: many(1..3, {rank});"
        f" output_size!: many(1..5, {rank}); _random_samples: absent;"
        f" input: T[1..3, size(1, 9), kernel_size + output_size + many(0..5, {rank})]"
    }


legal_calls(
    {
        **_spatial(1),
        **_spatial(2),
        **_spatial(3),
        **_fractional(2),
        **_fractional(3),
        "F.lp_pool1d": "input: within(T[1..3, size(1, 9), 4 + N], 0.1, 2); norm_type: 1 | 2 | 1.5;"
        " kernel_size: 1..4; stride: 1..kernel_size",
        "F.lp_pool2d": "input: within(T[1..3, size(1, 9), 4 + H, 4 + W], 0.1, 2);"
        " norm_type: 1 | 2 | 1.5; kernel_size: 1..4; stride: 1..kernel_size",
        "F.unfold": f"{_BATCH}; K: many(1..3, 2); kernel_size: K; dilation: per(1..2, 2);"
        " padding: per(0..2, 2); stride: per(1..3, 2); T: Inexact;"
        " input: T[B, size(1, 9), dilation * (K - 1) + 1 + many(size(0, 33), 2)]",
        "F.fold": f"{_BATCH}; K: many(1..3, 2); L: many(1..9, 2); kernel_size: K;"
        " dilation, stride: per(1..2, 2); output_size: (L - 1) * stride + dilation * (K - 1) + 1;"
        " input: T[B, size(1, 9) * prod(K), prod(L)]; T: Inexact",
        "F.interpolate": " || ".join(
            forms(
                f"input: T[size(0, 3), size(1, 9), many(size(1, 17), R)]; {mode}",
                "size!: per(1..19, R); scale_factor, recompute_scale_factor: absent",
                "size: absent; scale_factor!: per(2.0 | 1.0..3.0, R)",
            )
            for mode in (
                'R: 1..3; mode: "nearest" | "nearest-exact" | "area";'
                " align_corners, antialias: absent",
                'R: 1 | 3; mode!: "linear" if R == 1 else "trilinear"; antialias: absent',
                'R: 2; mode!: "bilinear" | "bicubic"',
            )
        ),
        "F.upsample F.upsample_nearest F.upsample_bilinear": forms(
            "input: T[size(1, 3), size(1, 9), size(1, 17), size(1, 17)]",
            "size!: per(1..19, 2); scale_factor: absent",
            "size: absent; scale_factor!: 2.0 | 3.0",
        ),
        "F.grid_sample": "R: 2 | 3; N: size(0, 3); input: T[N, size(1, 9), many(size(1, 17), R)];"
        " grid: within(T[N, many(size(0, 9), R), R], -1.3, 1.3); align_corners!: Flag;"
        ' mode: "bilinear" | "nearest" | ("bicubic" if R == 2 else "bilinear");'
        ' padding_mode: "zeros" | "border" | "reflection"',
        **{
            f"grid_sampler_{rank}d{' grid_sampler' * (rank == 2)}": "N: size(0, 3);"
            f" input: T[N, size(1, 9), many(1..17, {rank})];"
            f" grid: within(T[N, many(1..9, {rank}), {rank}], -1.3, 1.3); padding_mode: 0..2;"
            f" interpolation_mode: 0..{4 - rank}; align_corners: Flag"
            for rank in (2, 3)
        },
        "F.affine_grid": "R: 2 | 3; N: 1..3; theta: T[N, R, R + 1]; size: [N, 2, *many(2..9, R)];"
        " align_corners!: Flag",
        "F.linear": "input: T[shape(0, 3), K]; weight: T[N, K]; bias: T[N]; T: Number",
        "F.bilinear": "S: shape(0, 2, 1); input1: T[S, M]; input2: T[S, N]; weight: T[K, M, N];"
        " bias: T[K]; M, N, K: size(1, 33)",
        "F.embedding": "input: I[shape(0, 3)]; weight: T[N, D]; N: size(1); padding_idx: -N..N - 1;"
        " max_norm: 0.5..2.0; norm_type: 1.0 | 2.0; sparse: absent; I: i32 | i64",
        "F.embedding_bag": forms(
            "weight: T[N, D]; N, D: size(1); padding_idx: 0..N - 1; sparse: absent;"
            " scale_grad_by_freq: absent",
            'input: I[K]; offsets!: I[size(2, 9)]; mode: "sum" | "mean" | "max"',
            'input: I[B, K]; K: size(1); mode!: "sum"; per_sample_weights: T[B, K];'
            " include_last_offset: absent",
        ),
        # Normalisation.
        "F.batch_norm": f"{_CHANNELS}; {_STATISTICS}",
        "native_batch_norm": f"{_CHANNELS}; {_STATISTICS}; training: Flag",
        "_native_batch_norm_legit": "takes(input, weight, bias, running_mean, running_var,"
        " training,"
        f" momentum, eps); {_CHANNELS}; {_STATISTICS}; training: Flag",
        "F.instance_norm": forms(
            "input: T[size(1, 5), C, shape(1, 3, 2)]; C: size(1, 33); weight, bias: T[C]",
            "use_input_stats: absent",
            "running_mean!, running_var!: T[C]; momentum: 0.0..1.0",
        ),
        "F.layer_norm native_layer_norm": f"{_TRAILING}; bias: T[S]; eps: 1e-5 | 0.1",
        "F.rms_norm": f"{_TRAILING}; eps!: 1e-5 | 0.1",
        "F.group_norm": "num_groups: 1..4; C: num_groups * size(1, 17); weight, bias: T[C];"
        " input: T[size(2, 5), C, shape(0, 3, 1)]",
        "native_group_norm": "group: 1..4; N: size(1, 5); C: group * size(1, 17); HxW: size(1);"
        " input: T[N, C, HxW]; weight, bias: T[C] | None; eps: 1e-5 | 0.1",
        "F.local_response_norm": "input: T[shape(3, 5, 1)]; size: 1..5; alpha: 0.01..1.0;"
        " beta: 0.5..1.0; k: 1.0..2.0",
        # Attention.
        "F.scaled_dot_product_attention": forms(
            f"{_HEADS}; E: D | size(1, 33); G: 1..3 if enable_gqa else 1",
            "attn_mask: T[L, S] | T[B, 1, L, S] | b[L, S]; is_causal: absent",
            "is_causal!: True",
        ),
        "ops.aten._scaled_dot_product_flash_attention_for_cpu": f"{_HEADS}; E: D; G: 1",
        "F.multi_head_attention_forward": "num_heads: 1..3; E: num_heads * size(1, 9);"
        " L, S, B: size(1, 9); query: T[L, B, E]; key, value: T[S, B, E]; embed_dim_to_check: E;"
        " in_proj_weight: T[3 * E, E]; in_proj_bias: T[3 * E] | None; bias_k: T[1, 1, E] | None;"
        " bias_v: None if bias_k == None else T[1, 1, E]; add_zero_attn: Flag; dropout_p: 0.0;"
        " out_proj_weight: T[E, E]; out_proj_bias: T[E] | None; key_padding_mask: T[B, S];"
        " attn_mask: T[L, S]; use_separate_proj_weight, is_causal: absent",
        # Distances and losses.
        "F.cosine_similarity": "S: shape(1, 5); x1, x2: T[S]; dim!: axis(S)",
        "F.pairwise_distance": "x1, x2: T[..., N]; N: size(1); p: 1.0 | 2.0 | 3.0 | inf",
        "F.l1_loss F.mse_loss F.soft_margin_loss F.kl_div F.poisson_nll_loss": _PAIR,
        "F.smooth_l1_loss": f"{_PAIR}; beta: 0.0 | 0.1..2.0",
        "F.huber_loss": f"input, target: T[...]; {_REDUCTION}; delta: 0.1..2.0",
        "F.hinge_embedding_loss": f"{_PAIR}; margin: 0.0..1.0",
        "F.binary_cross_entropy": f"{_PAIR}; weight: T[~...]",
        "F.binary_cross_entropy_with_logits": f"{_PAIR}; weight, pos_weight: T[~...]",
        "F.gaussian_nll_loss": "input, target: T[..., N]; var: T[..., N] | T[..., 1] | T[...];"
        f" {_REDUCTION}",
        "F.margin_ranking_loss": f"input1, input2, target: T[...]; margin: 0.0..1.0; {_LOSS}",
        "F.cosine_embedding_loss": "B: shape(0, 1); input1, input2: T[B, D]; target: T[B];"
        f" margin: -1.0..1.0; {_LOSS}",
        "F.triplet_margin_loss": "B: shape(0, 1); anchor, positive, negative: T[B, D];"
        f" margin: 0.1..2.0; p: 1 | 2 | 3; {_LOSS}",
        "F.triplet_margin_with_distance_loss": "B: shape(0, 1);"
        f" anchor, positive, negative: T[B, D]; margin: 0.1..2.0; {_REDUCTION}",
        "F.nll_loss": f"S: shape(0, 3, 1); input: T[N, C, S]; target: i64[N, S]; {_CLASSES};"
        " ignore_index: -1 | 0..C - 1",
        "F.cross_entropy": forms(
            f"S: shape(0, 3, 1); input: T[N, C, S]; label_smoothing: 0.0..1.0; {_CLASSES}",
            "target: i64[N, S]; ignore_index: -1 | 0..C - 1",
            "target: T[N, C, S]",
        ),
        "F.linear_cross_entropy": "input: T[N, D]; linear_weight: T[C, D]; target: i64[N];"
        f" C, D: size(1); linear_bias, weight: T[C]; label_smoothing: 0.0..1.0; {_REDUCTION}",
        "F.multi_margin_loss": f"B: shape(0, 1); input: T[B, C]; target: i64[B]; {_CLASSES};"
        " p: 1 | 2; margin: 0.1..2.0",
        "F.multilabel_margin_loss": "B: shape(0, 1); C: size(1, 70); input: T[B, C];"
        f" target: i64[B, C]; {_LOSS}",
        "F.multilabel_soft_margin_loss": "input: T[N, C]; target: within(T[N, C], 0, 1);"
        f" {_CLASSES}",
        "F.ctc_loss": "B: size(1, 5); C: size(2, 33); log_probs: T[size(4, 33), B, C];"
        " targets: I[B, size(1, 9)]; input_lengths, target_lengths: I[B]; blank: 0..C - 1;"
        f" {_REDUCTION}; T: f32 | f64",
    }
)
