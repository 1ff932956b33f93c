"""The legal calls of PyTorch's operators that make tensors, or move and pick their elements."""

from opdiff._ops.torch_common import USUAL, forms, legal_calls

_ONE = "input: T[...]; T: Any"
_ALONG = "input: T[shape(1, 5)]; dim: axis(input)"
_MATRICES = "input: T[..., M, N]; T: Any"
_SIZE = "size: shape(0, 5)"
_DTYPE = "dtype: Number | Bool"
_STRIDED = (
    "R: 0..3; size: many(1..4, R); stride: many(0..5, R); storage_offset: 0..3;"
    " input: T[4 + sum(size * stride) + (0..9)]; T: Any"
)
_DIAGONAL = "offset: -3..3; S: shape(2, 5); D: axes(S, 2); dim1!: D[0]; dim2!: D[1]; T: Any"
_SAME_BUT_ALONG = "S: shape(1, 5, 1); dim: axis(S); input: T[S]"
_LINES = f"{_SAME_BUT_ALONG}; index: I[K]; source: T[put(S, dim, K)]"
# An index may be smaller than the input and the source along every axis.
_SCATTER = f"{_SAME_BUT_ALONG}; J: 1..S; index: i64[J]"
_SUBSCRIPTS = (
    "None | Ellipsis | -N..N - 1 | slice(-N..N, None, 1..3) | slice(None, -N..N, None) | I[*S]"
    " | b[N]"
    " | (Ellipsis, -M..M - 1) | (None, slice(None, None, 2), Ellipsis, I[K])"
    " | (I[K], Ellipsis, I[K])"
)


def _split(axis: int, least_rank: int) -> str:
    return forms(
        f"input: T[shape({least_rank}, 5)]; E: input[min({axis}, rank(input) - 1)]; T: Any",
        "sections: divisor(E); sections <= 64",
        "indices: sorted(many(0..E, 1..3))",
    )


def _joined(axis: int, least_rank: int) -> str:
    return (
        f"S: shape({least_rank}, 4); tensors: many(T[put(S, {axis}, size())], 1..4); T: Any"
        " || S: shape(0, 2); tensors: many(T[S], 1..4); T: Any"
    )


legal_calls(
    {
        # New tensors.
        "zeros ones empty": f"takes(size, *, dtype=None); {_SIZE}; dtype: Any",
        "full": f"{_SIZE}; fill_value: 0..9 | 0.0..9.0 | Flag; {_DTYPE}",
        "zeros_like ones_like empty_like": f"{_ONE}; {_DTYPE}",
        "full_like": f"{_ONE}; fill_value: 0..9 | 0.0..9.0; {_DTYPE}",
        "Tensor.new_zeros Tensor.new_ones Tensor.new_empty": f"{_ONE}; {_SIZE}; {_DTYPE}",
        "Tensor.new_full": f"{_ONE}; {_SIZE}; fill_value: 0..9 | 0.0..9.0; {_DTYPE}",
        "empty_strided": f"size: many(0..6, 0..4); stride: many(0..9, len(size)); {_DTYPE}",
        "Tensor.new_empty_strided": f"{_ONE}; size: many(0..6, 0..4);"
        " stride: many(0..9, len(size))",
        "empty_permuted": "size: shape(1, 5); physical_layout: perm(size) % len(size)",
        "scalar_tensor": f"s: 0..9 | 0.0..9.0; {_DTYPE}",
        "arange": "takes(end, *, dtype=None); end: N; dtype: Real - i8 - u8"
        " || takes(start, end, step, *, dtype=None); start: -9..9;"
        " step: -3..-1 | 1..3 | 0.25 | -0.5;"
        " end: start + step * N; dtype: f32 | f64",
        "linspace": "start, end: -9..9 | -9.0..9.0; steps: N; dtype: Inexact",
        "logspace": "start, end: -2..2 | -2.0..2.0; steps: N; base: 2.0 | 0.5..9.0; dtype: Inexact",
        "eye": forms(_DTYPE, "n: size(0, 130)", "n: size(0, 130); m: size(0, 130)"),
        "tril_indices triu_indices": "row, col: size(0, 70); offset: -4..4; dtype: i32 | i64",
        "bartlett_window blackman_window hamming_window hann_window kaiser_window": "takes("
        "window_length, periodic=True, *, dtype=None); window_length: N; periodic: Flag;"
        " dtype: Float",
        # Other shapes for the same elements.
        "reshape": f"{_ONE}; shape: factors(prod(input), 1..4) | [-1]",
        "Tensor.view view_copy": f"takes(input, size); {_ONE}; size: factors(prod(input), 1..4)",
        "Tensor.view_as Tensor.reshape_as": f"{_ONE}; other: frozen(T[factors(prod(input), 1..4)])",
        "Tensor.resize_": f"{_ONE}; {_SIZE}",
        "resize_as_ Tensor.resize_as_": f"{_ONE}; the_template: T[*S]",
        "ravel": _ONE,
        "Tensor.T": "takes(input); input: T[M, N]; T: Any",
        "Tensor.H": "takes(input); input: T[M, N]; T: Any",
        "Tensor.mT Tensor.mH adjoint": f"takes(input); {_MATRICES}",
        "t t_copy": "input: T[shape(0, 2)]; T: Any",
        "atleast_1d atleast_2d atleast_3d": "tensors: many(T[shape(0, 4)], 1..3); T: Any",
        "flatten": f"{_ALONG.replace('dim', 'start_dim')}; R: rank(input);"
        " end_dim: start_dim % R..R - 1; T: Any",
        "unflatten": f"{_ALONG}; sizes: factors(input[dim], 1..3); T: Any",
        "squeeze squeeze_copy": forms(
            "input: T[many(1 | size(), 0..5)]; T: Any",
            "takes(input)",
            "dim: axis(input) | axes(input)",
        ),
        "unsqueeze unsqueeze_copy": f"{_ONE}; dim: axis(rank(input) + 1)",
        "transpose transpose_copy swapdims": f"{_ONE}; dim0, dim1: axis(input)",
        "permute permute_copy": "input: T[shape(1, 5)]; dims: perm(input); T: Any",
        "movedim moveaxis": forms(
            "input: T[shape(1, 5)]; T: Any",
            "source, destination: axis(input)",
            "source: axes(input); destination: axes(input, len(source))",
        ),
        "view_as_complex view_as_complex_copy": "input: T[..., 2]; T: f32 | f64",
        "as_strided as_strided_copy": _STRIDED,
        "as_strided_scatter": "input: T[A * B + (3..9)]; size: [A, B]; stride: [B, 1] | [1, A];"
        " src: T[A, B]; storage_offset: 0..3; nonempty; T: Any",
        # Repeated elements.
        "Tensor.expand broadcast_to expand_copy": "input: T[~S]; S: shape(0, 5); size: S; T: Any",
        "Tensor.expand_as": "input: T[~...]; other: frozen(T[...]); T: Any",
        "Tensor.sum_to_size": "input: T[S]; S: shape(1, 5); size: ~S; T: Number",
        "broadcast_tensors": "tensors: many(T[~...], 1..3); T: Any",
        "Tensor.repeat": f"{_ONE}; repeats: many(0..3, max(rank(input), 1) + (0..1))",
        "tile Tensor.tile": f"{_ONE}; dims: many(0..3, 1..4)",
        "repeat_interleave Tensor.repeat_interleave": forms(
            "takes(input, repeats, dim=None); T: Any",
            "input: T[...]; dim: absent; repeats: 0..3 | I[prod(input)]",
            "input: T[shape(1, 5)]; dim!: axis(input); repeats: 0..3 | I[input[dim]] | I[1]",
        ),
        "meshgrid": 'tensors: many(T[size(0, 17)], 1..3); indexing!: "ij" | "xy"; T: Any',
        "cartesian_prod": "tensors: many(T[size(0, 17)], 1..3); T: Any",
        "combinations": f"input: T[size(0, 17)]; r: 0..3; {USUAL}",
        "Tensor.unfold unfold_copy": "input: T[shape(1, 4)]; dimension: axis(input);"
        " size: 0..min(input[dimension], 9); step: 1..4; T: Any",
        "constant_pad_nd": "input: T[shape(1, 5, 2)]; pad: many(-1..3, 2 * (1..rank(input)));"
        f" value: number(T); {USUAL}",
        "F.pad": "input: T[shape(1, 5)]; pad: many(0..3, 2 * (1..rank(input))); value: 0..9;"
        f" mode: absent; {USUAL} || R: 1..3; S: shape(R, R, 2); input: T[many(size(1), 1..2), S];"
        ' pad: many(0..min(min(S) - 1, 4), 2 * R); mode!: "reflect" | "replicate" | "circular";'
        " T: Number",
        # Joining and splitting.
        "cat concat concatenate": "S: shape(1, 5); dim: axis(S);"
        " tensors: many(T[put(S, dim, size())], 1..4); T: Any",
        "stack": "S: shape(0, 4); tensors: many(T[S], 1..4); dim: axis(len(S) + 1); T: Any",
        "vstack row_stack": _joined(0, 2),
        "hstack column_stack": _joined(1, 2),
        "dstack": _joined(2, 3),
        "block_diag": f"tensors: many(T[many(size(0, 33), 0..2)], 1..3); {USUAL}",
        "_chunk_cat": "S: shape(0, 2, 1); dim: len(S); num_chunks: 1..4;"
        " tensors: many(T[S, size(1)], 1..3); T: Number",
        "chunk unsafe_chunk": f"{_ALONG}; chunks: 1..6; T: Any",
        "split": "tensor: T[shape(1, 5)]; dim: axis(tensor); E: tensor[dim];"
        " split_size_or_sections: E / 9 + 1..E + 1 | parts(E, 1..4); T: Any",
        "unsafe_split": f"{_ALONG}; split_size: input[dim] / 9 + 1..input[dim] + 1; T: Any",
        "split_with_sizes split_with_sizes_copy": f"{_ALONG}; T: Any;"
        " split_sizes: parts(input[dim], 1..4)",
        "tensor_split": forms(
            f"{_ALONG}; T: Any", "sections: 1..6", "indices: sorted(many(0..input[dim], 1..3))"
        ),
        "vsplit": _split(0, 2),
        "hsplit": _split(1, 1),
        "dsplit": _split(2, 3),
        "unbind unbind_copy": f"{_ALONG}; input[dim] <= 33; T: Any",
        # Parts and orders.
        "select": f"{_ALONG}; index: -input[dim]..input[dim] - 1; T: Any",
        "select_scatter": f"{_ALONG}; index: -input[dim]..input[dim] - 1; src: T[drop(input, dim)];"
        " T: Any",
        "narrow narrow_copy": f"{_ALONG}; start: 0..input[dim]; length: 0..input[dim] - start;"
        " T: Any",
        "ops.aten.slice": f"{_ALONG}; start, end: -input[dim] - 1..input[dim] + 1; step: 1..3;"
        " T: Any",
        "slice_scatter": f"{_ALONG}; start!: 0..input[dim]; end!: start..input[dim]; step: 1..3;"
        " src: T[put(input, dim, (end - start + step - 1) / step)]; T: Any",
        "flip": f"input: T[shape(1, 5)]; dims: axes(input); {USUAL}",
        "fliplr": f"input: T[shape(2, 5)]; {USUAL}",
        "flipud": f"input: T[shape(1, 5)]; {USUAL}",
        "rot90": f"input: T[shape(2, 5)]; k: -5..5; dims: axes(input, 2); {USUAL}",
        "roll": "input: T[shape(1, 5)]; dims!: axes(input); shifts: many(-9..9, len(dims)); T: Any"
        f" || {_ONE}; shifts: -40..40; dims: absent",
        "tril triu": f"input: T[..., M, N]; diagonal: -4..4; {USUAL}",
        "diag": "input: T[size(0, 130)] | T[M, N]; diagonal: -4..4; T: Any",
        "diagflat": "input: T[many(size(0, 5), 0..3)]; offset: -3..3; T: Any",
        "diag_embed Tensor.diag_embed": "input: T[shape(0, 3), size(0, 33)]; offset: -3..3;"
        " D: axes(rank(input) + 1, 2); dim1!: D[0]; dim2!: D[1]; T: Any",
        "diagonal diagonal_copy": f"input: T[S]; {_DIAGONAL}",
        "linalg.diagonal": f"A: T[S]; {_DIAGONAL}",
        "diagonal_scatter": f"input: T[S]; {_DIAGONAL}; src: T[drop(S, D),"
        " max(min(S[dim1] + min(offset, 0), S[dim2] - max(offset, 0)), 0)]",
        "F.pixel_shuffle pixel_shuffle": "upscale_factor: 1..3;"
        f" input: T[shape(0, 2), C * upscale_factor * upscale_factor, H, W]; {USUAL}",
        "F.pixel_unshuffle pixel_unshuffle": "downscale_factor: 1..3;"
        f" input: T[shape(0, 2), C, H * downscale_factor, W * downscale_factor]; {USUAL}",
        "F.channel_shuffle channel_shuffle": "groups: 1..4;"
        f" input: T[N, groups * size(1), shape(1, 3)]; {USUAL}",
        # Indices and masks.
        "index_select": f"{_SAME_BUT_ALONG}; index: I[K] | I[]; I: i32 | i64; T: Any",
        "index_add": f"{_LINES}; I: i32 | i64; alpha: number(T); {USUAL}",
        "index_reduce": f'{_LINES}; reduce: "prod" | "mean" | "amax" | "amin"; T: Real',
        "index_copy": f"{_SAME_BUT_ALONG}; K: 0..S[dim]; index: i64[K]; source: T[put(S, dim, K)];"
        f" {USUAL}",
        "index_fill": f"{_SAME_BUT_ALONG}; index: i64[K]; value: number(T) | T[]; {USUAL}",
        "gather": f"{_SAME_BUT_ALONG}; index: i64[put(1..S, dim, K)]; sparse_grad: absent; {USUAL}",
        "take_along_dim": f"{_SAME_BUT_ALONG.replace('dim', 'dim!')};"
        f" indices: i64[put(S, dim, K)]; {USUAL}",
        "scatter": forms(f"{_SCATTER}; {USUAL}", "src: T[J + (0..1)]", "value: number(T)"),
        "scatter_add": f"{_SCATTER}; src: T[J]; {USUAL}",
        "scatter_reduce": f"{_SCATTER}; src: T[J];"
        ' reduce: "sum" | "prod" | "mean" | "amax" | "amin";'
        " T: Real",
        "take": f"input: T[shape(0, 5, 1)]; index: i64[...]; {USUAL}",
        "put": "input: T[shape(0, 5, 1)]; K: 0..min(prod(input), 300); index: i64[K];"
        f" source: T[K]; {USUAL}",
        "index_put _index_put_impl_ ops.aten._index_put_impl _unsafe_index_put": "K: 0..min(A);"
        " A: shape(1, 3, 1); B: shape(0, 2); input: T[A, B];"
        f" indices: tuple(many(I[K], len(A))); values: T[K, B] | T[B] | T[]; {USUAL}",
        "_unsafe_masked_index": "input: T[shape(1, 3, 1)]; mask: b[K];"
        " indices: many(i64[K], rank(input)); fill: 0..9; T: Real",
        "_unsafe_masked_index_put_accumulate": "input: T[shape(1, 3, 1)]; mask: b[K];"
        " indices: many(i64[K], rank(input)); values: T[K]; T: Real",
        "masked_select": f"input: T[~...]; mask: b[~...]; {USUAL}",
        "masked_scatter": f"input: T[...]; mask: b[~...]; source: T[prod(input) + (0..3)]; {USUAL}",
        "nonzero argwhere": f"input: within(T[...], 0, 1); {USUAL}",
        "nonzero_static": f"input: within(T[...], 0, 1); size: K; fill_value: -1..9; {USUAL}",
        "F.one_hot": "input: i64[shape(0, 4, 1)]; num_classes: size(1, 70)",
        "Tensor.__getitem__": "takes(x, item); x: T[N, shape(0, 2), M]; S: shape(0, 2);"
        " N, M: size(1);"
        f" item: {_SUBSCRIPTS}; {USUAL}",
        "Tensor.__setitem__": "takes(x, item, value); x: T[N, shape(0, 2), M]; S: shape(0, 2);"
        f" N, M: size(1); item: {_SUBSCRIPTS}; value: T[] | number(T); {USUAL}",
    }
)
