"""PyTorch's operators that make, repeat or pad a tensor: result sizes, and what is left unwritten.

A signature calls a size `shape` or `dims` if it may be spelled as bare integers. ATen's is `size`.
"""

from typing import Any

import numpy as np
import torch

from opdiff._frameworks.torch.aten import SignatureOf
from opdiff._ops.common import Tensor, elements, listed, plain
from opdiff._ops.joining import block_elements, grid_elements
from opdiff._ops.manipulation import broadcast_elements
from opdiff._ops.torch_common import DIM, ONE, cuts, each, since_edition_1, underived
from opdiff._records.domains import Arguments, Index, Range, Scalar, Size, Slot, Whole
from opdiff._records.record import Function


def _sized(shape: Any = None, size: Any = None) -> float:
    return elements(size if shape is None else shape)


def _spanned(size: Any, stride: Any) -> float:
    span = 1 + sum((extent - 1) * step for extent, step in zip(size, stride, strict=True))
    return max(elements(size), float(span))


def _function(shape: Any) -> None: ...
def _method(input: Any, shape: Any) -> None: ...


each("zeros ones", "[3,5]; 3, 5", signature=_function, output_elements=_sized)
each("full", "[3,5], 2.0", size=Size(), output_elements=_sized)
each("Tensor.new_zeros Tensor.new_ones", "f32[2], 3, 5", signature=_method, output_elements=_sized)
each("Tensor.new_full", "f32[2], [3,5], 2.0", size=Size(), output_elements=_sized)

# Only the shape and the dtype are compared.
_UNWRITTEN: dict[str, Any] = {"compare": lambda: {}, "output_elements": _sized}
_UNWRITTEN_STRIDED: dict[str, Any] = _UNWRITTEN | {"output_elements": _spanned}


def _formerly_unseen(name: str, example: str, signature: Function, **fields: Any) -> None:
    """Edition 1 had the record, but not its parameters."""
    since_edition_1(name, example, signature=signature, formerly={1: {"signature": None}}, **fields)


_formerly_unseen("empty", "[3,5]", _function, **_UNWRITTEN)
_formerly_unseen("Tensor.new_empty", "f32[2], [3,5]", _method, **_UNWRITTEN)
since_edition_1("empty_like", ONE, compare=lambda: {})
_formerly_unseen("empty_strided", "[3,5], [5,1]", lambda size, stride: ..., **_UNWRITTEN_STRIDED)
each("aten.new_empty", "f32[2], [3,5]", **_UNWRITTEN)
each("empty_permuted", "[3,5], [1,0]", **_UNWRITTEN)
each("Tensor.new_empty_strided", "f32[2], [3,5], [7,1]", **_UNWRITTEN_STRIDED)


def _with_growth_zeroed(function: Any, positional: list[Any], keywords: dict[str, Any]) -> Tensor:
    """What a tensor grows by is left unwritten."""
    x = positional[0] if positional else keywords["input"]
    kept = x.numel()
    # An input's memory is opdiff's, which PyTorch cannot enlarge.
    x.set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    result = function(*positional, **keywords)
    if result.numel() > kept:
        result.as_strided([result.numel()], [1])[kept:] = 0
    return result


_RESIZED: dict[str, Any] = {
    "invoke": _with_growth_zeroed,
    "sees_layout": True,
    "no_gradient": underived("input the_template"),
}

each("Tensor.resize_", "f32[4], 3, 5", signature=_method, output_elements=_sized, **_RESIZED)
each("resize_as_", f"f32[4], {ONE}", **_RESIZED)
_STRIDED: dict[str, Any] = {"sees_layout": True, "output_elements": _sized}
_formerly_unseen("as_strided", "f32[6], [2,2], [1,2]", SignatureOf("as_strided"), **_STRIDED)
each("as_strided_copy", "f32[6], [2,2], [1,2]", **_STRIDED)
each("as_strided_scatter", "f32[6], f32[2,2], [2,2], [1,2]", sees_layout=True)
each("aten._reshape_alias _reshape_alias_copy", "f32[6], [2,3], [3,1]", sees_layout=True)
since_edition_1("view_as_complex", "f32[3,2]", sees_layout=True)
each("view_as_complex_copy", "f32[3,2]", sees_layout=True, no_gradient=underived("input"))


def _counted(start: Any = 0, end: Any = None, step: Any = 1) -> float:
    """A lone argument is the end."""
    return float((start if end is None else end - start) / step + 1)


each(
    "arange range",
    "2, 40, 0.5",
    signature=_counted,
    start=Scalar(0, 2),
    end=Scalar(5, 9),
    step=Scalar(1, 2),
    output_elements=_counted,
)
each("linspace", "0, 1, 15", output_elements=lambda steps: steps)
each(
    "logspace",
    "i64[], 1, 15",
    start=Range(-4, 4),
    end=Range(-4, 4),
    output_elements=lambda steps: steps,
)
each("eye", "3, 5; 4", like="m", output_elements=lambda n, m=None: n * (n if m is None else m))
each("tril_indices triu_indices", "4, 5", output_elements=lambda row, col: 2 * row * col)
each("fft.fftfreq fft.rfftfreq", "15", output_elements=lambda n: n)
each(
    "bartlett_window blackman_window hamming_window hann_window kaiser_window",
    "15",
    output_elements=lambda window_length: window_length,
)
for _name in torch.signal.windows.__all__:
    _example = "15, a=[0.4,0.6]" if _name == "general_cosine" else "15"
    each(f"signal.windows.{_name}", _example, output_elements=lambda M: M)


def _expanded(input: Slot, shape: Any = None, size: Any = None) -> float:
    extents = listed(size if shape is None else shape)
    return elements(
        [input.shape[i - len(extents)] if n == -1 else n for i, n in enumerate(extents)]
    )


def _tiled(input: Slot, dims: Any = None, repeats: Any = None) -> float:
    return input.size * elements(repeats if dims is None else dims)


def _repeats(slot: Slot, input: Any, dim: Any = None, output_size: Any = None) -> Any:
    if output_size is None:
        return Whole(0, 3)
    if slot.size > 1 or input is None:
        return np.diff(cuts(slot, output_size, slot.size + 1))
    return output_size // (input.size if dim is None else input.shape[dim])


def _interleaved(input: Any, repeats: Any) -> float:
    counts = listed(input if repeats is None else repeats)
    return float(sum(counts) * (input.size / len(counts) if input else 1))


def _unfolded(input: Slot, dimension: int, size: int, step: int) -> float:
    extent = input.shape[dimension]
    return input.size / extent * ((extent - size) // step + 1) * size


def _padded(input: Slot, pad: Any = None, padding: Any = None) -> float:
    widths = np.reshape(plain(pad or padding or []), (-1, 2)).sum(1)[::-1]
    inner = input.ndim - len(widths)
    return elements([*input.shape[:inner], *(input.shape[inner:] + widths)])


each("Tensor.expand", "f32[3,1], 4, -1, 5", signature=_method, output_elements=_expanded)
each("broadcast_to expand_copy", "f32[3,1], [4,3,5]", output_elements=_expanded)
each(
    "Tensor.repeat",
    f"{ONE}, 2, 3",
    signature=lambda input, dims: ...,
    dims=Size(),
    output_elements=_tiled,
)
each("tile Tensor.tile", f"{ONE}, [2,3]", dims=Size(), output_elements=_tiled)
_INTERLEAVED: dict[str, Any] = {
    # Alone, the first argument holds the counts.
    "input": lambda repeats: Size(0, 3) if repeats is None else None,
    "repeats": Size(_repeats),
    "dim": DIM,
    "output_elements": _interleaved,
    "signature": lambda input, repeats=None, dim=None, *, output_size=None: ...,
}

since_edition_1(
    "repeat_interleave",
    f"{ONE}, i64[5], 1; {ONE}, 4; i64[5]",
    formerly={1: {"input": None, "repeats": Size(0, 3)}},
    **_INTERLEAVED,
)
each("Tensor.repeat_interleave", f"{ONE}, i64[5], 1, output_size=9", **_INTERLEAVED)
each("Tensor.unfold unfold_copy", "f32[3,9], 1, 4, 1", output_elements=_unfolded)
each("F.pad constant_pad_nd", f"{ONE}, [1,4,2,-1]", output_elements=_padded)
for _rank in (1, 2, 3):
    each(
        f"aten.reflection_pad{_rank}d aten.replication_pad{_rank}d",
        f"f32[2{',3' * _rank}], {[1, 2] * _rank}",
        output_elements=_padded,
    )


def _one_hot_classes(num_classes: int) -> int:
    return 10 if num_classes == -1 else num_classes


class _OneHotClass(Index):
    def limits(self, slot: Slot | None, arguments: Arguments) -> Any:
        # Without a number of classes, the largest index sets it.
        return None if arguments["num_classes"] == -1 else super().limits(slot, arguments)


def _diagonal_matrices(input: Slot, offset: int = 0) -> float:
    return elements(input.shape[:-1]) * (input.shape[-1] + abs(offset)) ** 2


def _combined(input: Slot, r: int) -> float:
    """The kernel builds the whole grid of indices, and then selects."""
    return r * float(input.size) ** r


each(
    "F.one_hot",
    "i64[3,5], 7",
    input=_OneHotClass(_one_hot_classes),
    output_elements=lambda input, num_classes: input.size * _one_hot_classes(num_classes),
)
each(
    "diag",
    "f32[5], 2",
    output_elements=lambda input, diagonal: (
        _diagonal_matrices(input, diagonal) if input.ndim == 1 else min(input.shape)
    ),
)
each("diag_embed Tensor.diag_embed", f"{ONE}, 2", output_elements=_diagonal_matrices)
each("diagflat", f"{ONE}, 2", output_elements=lambda input, offset: (input.size + abs(offset)) ** 2)
each(
    "vander linalg.vander",
    "i64[5], N=7",
    output_elements=lambda x, N: x.size * (x.shape[-1] if N is None else N),
)
each("combinations", "f32[5], 2", output_elements=_combined)
each(
    "meshgrid cartesian_prod",
    "f32[3], f32[5]",
    output_elements=lambda tensors: grid_elements(tensors),
)
each("block_diag", f"{ONE}, f32[4]", output_elements=lambda tensors: block_elements(tensors))
each(
    "nonzero_static",
    f"{ONE}, size=20",
    output_elements=lambda input, size: size * input.ndim,
)
each(
    "broadcast_tensors",
    "f32[7,1], f32[6]",
    output_elements=lambda tensors: broadcast_elements(tensors),
)
for _name, _example in {
    "select": "f32[3], [3,5], 1, 2",
    "slice": "f32[3,2], [3,5], 1, 0, 2, 1",
    "diagonal": "f32[3], [3,5], 0, 0, 1",
    "unfold": "f32[3,2,2], [3,5], 1, 2, 2",
}.items():
    each(
        f"aten.{_name}_backward",
        _example,
        output_elements=lambda input_sizes: elements(input_sizes),
    )
