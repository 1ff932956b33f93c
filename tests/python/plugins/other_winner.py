"""Overwriting scatters that keep another of a repeated index's values, or a blend of them."""

import paddle

put_along_axis = paddle.put_along_axis


def first_wins(arr, indices, values, axis):
    if arr.dtype == paddle.float64:
        return put_along_axis(arr, indices, values, axis, "mean", include_self=False)
    return put_along_axis(arr, indices.flip(axis), values.flip(axis), axis)


paddle.put_along_axis = first_wins
