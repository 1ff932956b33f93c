"""Gives some Paddle operators answers other than PyTorch's, some right and some wrong."""

import paddle

argsort, cummax, topk = paddle.argsort, paddle.cummax, paddle.topk


def last_ties_first(x, axis=-1, descending=False, stable=False):
    """Right, unless the sort must be stable."""
    return x.shape[axis] - 1 - argsort(x.flip(axis), axis, descending, stable=True)


def sort_last_ties_first(x, axis=-1, descending=False, stable=False):
    return paddle.take_along_axis(x, last_ties_first(x, axis, descending), axis)


def last_maximum(x):
    return last_ties_first(x, descending=True)[0]


def odd_topk(x, k, sorted=True):
    values, indices = topk(x, k)
    if k == 2:
        # Where the two greatest are tied, a repeated index still points at a right value.
        return values, indices[:1].tile([k])
    return values.flip(0), indices.flip(0)


def late_cummax(x):
    """Right values, with the index of a tied element that is still to come."""
    values, indices = cummax(x)
    return values, paddle.where(values == x.max(), last_maximum(x), indices)


paddle.argsort = last_ties_first
paddle.sort = sort_last_ties_first
paddle.argmax = last_maximum
paddle.argmin = last_maximum
paddle.topk = odd_topk
paddle.cummax = late_cummax
