"""The legal calls of the operators beneath PyTorch's functions, such as their backward kernels."""

from opdiff._ops.torch_common import legal_calls


def _aten(names: str) -> str:
    return " ".join(f"ops.aten.{name}" for name in names.split())


_SMALL = "S: many(size(0, 3), 0..2); M, N, K: size(0, 33); T: f32 | f64 | Complex"
_PLANES = "P: [size(1, 3), size(1, 9)]"
_CHANNELS = "X: [size(2, 9), C, *shape(0, 3, 1)]; C: size(1); input: T[X]; eps: 1e-5 | 0.1"
_NORM = f"{_CHANNELS}; weight, bias, running_mean, running_var: T[C]; momentum: 0.0..1.0"
# The gradient of `input` takes in that of the saved statistics, so it is no partial derivative.
_NORM_BACKWARD = (
    _CHANNELS.replace("input: T[X]", "input: frozen(T[X])")
    + "; grad_out: T[X]; weight, running_mean, running_var, save_mean: T[C];"
    " output_mask: [True, Flag, Flag]; T: f32 | f64"
)
_ALONG = "S: shape(1, 4, 1); dim: axis(S)"
_CTC = (
    "B, L: size(1, 5); C: size(2, 33); N: 2 * L + size(1, 33); log_probs: T[N, B, C];"
    " targets: i64[B, L]; input_lengths, target_lengths: i64[B]; blank: 0..C - 1; T: f32 | f64"
)
_BAGS = "indices: i64[K]; K, B, D, N: size(1, 70)"
_BAGS_BACKWARD = (
    f"{_BAGS}; grad: T[B, D]; offset2bag: i64[K]; bag_size: i64[B]; maximum_indices: i64[B, D];"
    " num_weights: N; scale_grad_by_freq: False; mode: 0..2; per_sample_weights: None"
)
_CLASSES = "N, C: size(1); weight: T[C] | None; reduction: 0..2; ignore_index: -100 | 0..C - 1"
_QUANTISED = "quant_min: 0; quant_max: 15 | 255; T: f32"
_LISTS = "Z: many(shape(0, 3, 1), 1..3); input, grads: [T[s] for s in Z]; lr: 0.01..0.1"
_STEPS = "state_steps: [f32[] for s in Z]; weight_decay: 0.0 | 0.01; maximize: Flag; eps: 1e-8"


def _resampling(rank: int) -> dict[str, str]:
    sizes = f"{_PLANES}; S, output_size: many(size(1, 17), {rank})"
    smooth = ("linear1d", "bilinear2d bicubic2d", "trilinear3d")[rank - 1].split()
    with_corners = [f"upsample_{name}" for name in smooth]
    with_corners += [f"_upsample_{name}_aa" for name in smooth if rank == 2]
    statements = {}
    for names, corners in (
        ([f"upsample_nearest{rank}d", f"_upsample_nearest_exact{rank}d"], ""),
        (with_corners, ", align_corners"),
    ):
        flag = "; align_corners: Flag" * bool(corners)
        statements[_aten(" ".join(names))] = (
            f"takes(input, output_size{corners}, scale_factors, /); {sizes}; input: T[P, S];"
            f" scale_factors: None{flag}"
        )
        statements[_aten(" ".join(f"{name}_backward" for name in names))] = (
            f"{sizes}; grad_output: T[P, output_size]; input_size: [*P, *S]{flag}"
        )
    statements[_aten(f"reflection_pad{rank}d replication_pad{rank}d")] = (
        f"{_PLANES}; S: many(size(2, 33), {rank}); input: T[P, S]; T: Number;"
        f" padding: many(0..min(min(S) - 1, 4), {2 * rank})"
    )
    return statements


def _pooling(rank: int) -> dict[str, str]:
    pooled = f"{_PLANES}; O: many(1..5, {rank}); grad_output: T[P, O]; indices: i64[P, O]"
    return {
        _aten(f"max_pool{rank}d_with_indices_backward"): f"{pooled}; padding: 0..kernel_size / 2;"
        f" kernel_size, stride: many(1..3, {rank}); dilation: many(1, {rank}); ceil_mode: False;"
        " input: T[P, (O - 1) * stride + kernel_size - 2 * padding]; nonempty; min(input) > 0",
        _aten(f"adaptive_max_pool{rank}d_backward"): f"{pooled}; input: T[P, many(1..9, {rank})]",
        f"_adaptive_avg_pool{rank}d": f"{_PLANES}; input: T[P, many(size(1, 17), {rank})];"
        f" output_size: many(1..9, {rank})",
        _aten(f"fractional_max_pool{rank}d"): f"{_PLANES}; kernel_size: many(1..3, {rank});"
        f" output_size: many(1..5, {rank}); random_samples: T[P, {rank}]; T: f32 | f64;"
        f" input: T[P, kernel_size + output_size + many(0..5, {rank})]",
    }


def _recurrent(gates: int, state: str = "T[num_layers * D, B, H]") -> str:
    """Four weights for each direction of one layer."""
    layer = f"T[{gates} * H, K], T[{gates} * H, H], T[{gates} * H], T[{gates} * H]"
    return (
        "B, H, K, L: size(1, 17); batch_first, bidirectional, train: Flag; num_layers: 1;"
        " D: 2 if bidirectional else 1; input: T[B, L, K] if batch_first else T[L, B, K];"
        f" hx: {state}; has_biases: True; dropout: 0.0; T: f32 | f64;"
        f" params: [{layer}, {layer}] if bidirectional else [{layer}]"
    )


_CONVOLUTION = (
    "R: 1..3; groups: 1..2; C, O: size(1, 9); K, stride, dilation: many(1..2, R); transposed: Flag;"
    " padding: many(0..1, R); output_padding: many(0, R); bias: T[O * groups] | None;"
    " input: T[size(1, 3), C * groups, many(3..9, R)];"
    " weight: T[C * groups, O, K] if transposed else T[O * groups, C, K]"
)

legal_calls(
    {
        **_resampling(1),
        **_resampling(2),
        **_resampling(3),
        **_pooling(2),
        **_pooling(3),
        "convolution": _CONVOLUTION,
        "_convolution": f"{_CONVOLUTION}; benchmark, deterministic, cudnn_enabled: False",
        _aten("im2col"): f"{_PLANES}; kernel_size, dilation, stride: many(1..3, 2);"
        " padding: many(0..2, 2); input: T[P, dilation * (kernel_size - 1) + many(1..9, 2)]",
        _aten("col2im"): "kernel_size, dilation, stride: many(1..3, 2); L: many(1..9, 2);"
        " padding: [0, 0]; output_size: (L - 1) * stride + dilation * (kernel_size - 1) + 1;"
        " input: T[1..3, size(1, 9) * prod(kernel_size), prod(L)]",
        "affine_grid_generator": "R: 2 | 3; N: 1..3; theta: T[N, R, R + 1];"
        " size: [N, 2, *many(2..9, R)]",
        # Shapes and indices.
        "_reshape_alias_copy ops.aten._reshape_alias": "M, N: size(1); input: T[M * N];"
        " size: [M, N]; stride: [N, 1]",
        _aten("select_backward"): f"{_ALONG}; grad_output: T[drop(S, dim)]; input_sizes: S;"
        " index: -S[dim]..S[dim] - 1",
        _aten("slice_backward"): f"{_ALONG}; input_sizes: S; start: 0..S[dim]; end: start..S[dim];"
        " step: 1..3; grad_output: T[put(S, dim, (end - start + step - 1) / step)]",
        _aten("diagonal_backward"): "M, N: size(1); input_sizes: [M, N]; offset: 0..N - 1;"
        " dim1: 0; dim2: 1; grad_output: T[min(M, N - offset)]",
        _aten("unfold_backward"): f"{_ALONG}; input_sizes: S; size: 1..min(S[dim], 9); step: 1..4;"
        " grad_in: T[put(S, dim, (S[dim] - size) / step + 1), size]",
        _aten("gather_backward"): f"{_ALONG}; input: T[S]; J: put(S, dim, size()); grad: T[J];"
        " index: i64[J]; sparse_grad: False",
        _aten("index_select_backward"): f"{_ALONG}; self_sizes: S; index: i64[K];"
        " grad: T[put(S, dim, K)]",
        _aten("cummaxmin_backward"): f"{_ALONG}; grad, input: T[S]; indices: i64[S]",
        _aten("value_selecting_reduction_backward"): f"{_ALONG}; sizes: S; keepdim: Flag;"
        " J: put(S, dim, 1) if keepdim else drop(S, dim); grad: T[J]; indices: i64[J]",
        "unravel_index": "indices: i64[...]; shape: many(1..9, 1..4)",
        # Embeddings.
        "embedding_bag _embedding_bag _embedding_bag_forward_only": f"{_BAGS}; weight: T[N, D];"
        " offsets: i64[B + 1]; mode: 0..2; scale_grad_by_freq: absent",
        _aten("_embedding_bag_backward"): f"{_BAGS_BACKWARD}; offsets: i64[B]; sparse: False",
        _aten("_embedding_bag_dense_backward"): _BAGS_BACKWARD,
        _aten("_embedding_bag_per_sample_weights_backward"): f"{_BAGS}; grad: T[B, D];"
        " weight: T[N, D]; offsets: i64[B]; offset2bag: i64[K]; mode: 0",
        _aten("embedding_dense_backward"): "indices: i64[S]; S: shape(0, 2); num_weights: size(1);"
        " grad_output: T[S, size(1)]; padding_idx: -1..num_weights - 1",
        _aten("embedding_backward"): "indices: i64[S]; S: shape(0, 2); num_weights: size(1);"
        " grad: T[S, size(1)]; padding_idx: -1..num_weights - 1; sparse: False",
        # Normalisation and quantisation.
        "batch_norm _batch_norm_impl_index _native_batch_norm_legit_no_training "
        + _aten(
            "_batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional"
            " _native_batch_norm_legit_functional"
        ): _NORM,
        "instance_norm": f"{_NORM}; prod(X[2:]) > 1",
        "batch_norm_update_stats": f"{_CHANNELS}; running_mean, running_var: T[C]",
        _aten("native_batch_norm_backward"): f"{_NORM_BACKWARD}; save_invstd: T[C]",
        _aten("batch_norm_backward"): f"{_NORM_BACKWARD}; save_var: T[C]; reserve: u8[0]",
        _aten("native_layer_norm_backward"): "N, C: size(1); grad_out: T[N, C];"
        " input: frozen(T[N, C]); normalized_shape: [C]; mean, rstd: T[N, 1]; weight, bias: T[C];"
        " output_mask: [True, Flag, Flag]; T: f32 | f64",
        _aten("native_group_norm_backward"): "group: 1..4; N: size(1, 5); C: group * size(1, 17);"
        " HxW: size(1); grad_out, input: T[N, C, HxW]; mean, rstd: T[N, group]; weight: T[C];"
        " output_mask: [True, Flag, Flag]; T: f32 | f64",
        "fake_quantize_per_tensor_affine": f"input: T[...]; {_QUANTISED}; scale: 0.005..0.05;"
        " zero_point: 0..quant_max",
        "fake_quantize_per_channel_affine": f"input: T[shape(1, 4, 1)]; {_QUANTISED};"
        " axis: 0..rank(input) - 1; scale: T[input[axis]]; zero_point: i32[input[axis]]",
        "fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper": f"{_QUANTISED};"
        " input: T[N, size(1)]; N: size(1); C: N if per_row_fake_quant else 1; ch_axis: 0;"
        " observer_on, fake_quant_on: i64[1]; running_min, running_max, scale: T[C];"
        " zero_point: i32[C]; averaging_const: 0.01..0.5",
        # Losses.
        "ctc_loss _ctc_loss": _CTC,
        _aten("_ctc_loss_backward"): f"{_CTC}; grad, neg_log_likelihood: T[B];"
        " log_alpha: T[B, N, 2 * L + 1]",
        _aten(
            "nll_loss_forward nll_loss_nd cross_entropy_loss"
        ): f"input: T[N, C]; target: i64[N]; {_CLASSES}",
        _aten("nll_loss2d nll_loss2d_forward"): "S: shape(2, 2, 1); input: T[N, C, S];"
        f" target: i64[N, S]; {_CLASSES}",
        **{
            _aten(name): f"S: shape({rank}, {rank}, 1); input: T[N, C, S]; target: i64[N, S];"
            f" grad_output: T[] if reduction else T[N, S]; total_weight: T[]; {_CLASSES}"
            for name, rank in (("nll_loss_backward", 0), ("nll_loss2d_backward", 2))
        },
        _aten("multi_margin_loss_backward"): "N, C: size(1); grad_output: T[]; input: T[N, C];"
        " target: i64[N]; p: 1 | 2; margin: 0.1..2.0; weight: T[C]; T: f32 | f64",
        _aten("multilabel_margin_loss_forward"): "N, C: size(1, 70); input: T[N, C];"
        " target: i64[N, C]; reduction: 0..2; T: f32 | f64",
        _aten("multilabel_margin_loss_backward"): "N, C: size(1, 70); grad_output: T[];"
        " input, is_target: T[N, C]; target: i64[N, C]; reduction: 1 | 2; T: f32 | f64",
        # Linear algebra.
        "_linalg_det _linalg_slogdet _linalg_eigh": f"A: T[S, N, N]; {_SMALL}",
        "_linalg_svd": f"A: T[S, M, N]; {_SMALL}",
        "_lu_with_info": f"input: T[S, M, N]; pivot: absent; {_SMALL}",
        "_linalg_solve_ex": f"A: T[S, N, N]; B: T[S, N, K] if left else T[S, K, N]; {_SMALL}",
        # Sequences.
        "rnn_tanh rnn_relu": _recurrent(1),
        "gru": _recurrent(3),
        "lstm": _recurrent(4, "many(T[num_layers * D, B, H], 2)"),
        "_pack_padded_sequence": "B, L: size(1, 17); batch_first: Flag; lengths: i64[B];"
        " input: T[B, L, size(1)] if batch_first else T[L, B, size(1)]",
        "_pad_packed_sequence": "B, L: 1..9; data: T[B * L, size(1)]; batch_sizes: i64[L];"
        " padding_value: 0.0 | -1.5; total_length: L + (0..2)",
        # Optimisers.
        "_fused_adam_ _fused_adamw_": f"{_LISTS}; {_STEPS}; beta1: 0.9; beta2: 0.99; amsgrad: Flag;"
        " exp_avgs, exp_avg_sqs: [T[s] for s in Z]; max_exp_avg_sqs: [T[s] for s in Z] if amsgrad"
        " else []",
        "_fused_adagrad_": f"{_LISTS}; {_STEPS}; state_sums: [T[s] for s in Z]; lr_decay: 0.0..0.1",
        "_fused_sgd_": f"{_LISTS}; momentum_buffer_list: [T[s] for s in Z]; momentum: 0.5..0.9;"
        " weight_decay: 0.0 | 0.01; dampening: 0.0 | 0.1",
        "_amp_foreach_non_finite_check_and_unscale_": "input: many(T[shape(0, 3)], 1..3);"
        " found_inf, inv_scale: f32[1]",
        "_amp_update_scale_": "input, found_inf: f32[1]; growth_tracker: i32[1];"
        " scale_growth_factor: 2.0; scale_backoff_factor: 0.5; growth_interval: 1..5",
    }
)
