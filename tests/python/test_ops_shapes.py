"""What the catalogue walk cannot show of the indexing, view and creation records."""

import numpy as np
import pytest
import torch
from runner import PLUGINS, line, run

from opdiff._ops import creation, subscripts, views

ANOTHER_WINNER = line("paddle.put_along_axis", "f32[3,2], i64[3,6], f32[3,6], 1")
BLENDED = line("paddle.put_along_axis", "f64[3,2], i64[3,6], f64[3,6], 1")
LEGAL_ONLY_IF_FITTED = [
    line("paddle.Tensor.__setitem__", "f32[4,5,6], (slice(None,None,None), b[5]), f32[4,3,6]"),
    line("paddle.Tensor.__getitem__", "f32[4,5,6], (b[4], slice(None,None,None), i64[2])"),
    line("paddle.Tensor.__getitem__", "f32[4,5,6], (b[4], b[5])"),
    line("paddle.masked_scatter", "f32[8,9], b[9], f32[20]"),
    line("paddle.reshape", "f32[10,15,64], [0, i64[], 8, i64[1]]"),
    line("paddle.index_select", "f32[3,4], 1, i64[6]"),
]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    lines = [ANOTHER_WINNER, BLENDED, *LEGAL_ONLY_IF_FITTED]
    return run(tmp_path_factory.mktemp("shapes"), lines, "--plugin", PLUGINS / "other_winner.py")


def test_any_one_of_a_repeated_indexs_values_may_land(rows):
    assert rows[ANOTHER_WINNER]["verdict"] == "pass"
    assert (rows[BLENDED]["verdict"], rows[BLENDED]["stage"]) == ("mismatch", "forward")


@pytest.mark.parametrize("case", LEGAL_ONLY_IF_FITTED)
def test_masks_and_extents_fit_the_other_arguments(rows, case):
    assert rows[case]["verdict"] == "pass", rows[case]["message"]
    assert rows[case]["gradients_compared"] > 0


@pytest.mark.parametrize(
    "item",
    [
        np.s_[::-1, [0, 2]],
        np.s_[::2, None, [1, -1]],
        np.s_[-9::-1],
        np.s_[3:-9:-2, ..., 4:0:-3],
        np.s_[[[0], [3]], :, [1, 2]],
        np.s_[[True, False, True, True], ::-1],
    ],
)
def test_subscripts_agree_with_numpy(item):
    x = np.arange(120.0).reshape(4, 5, 6)
    assert np.array_equal(subscripts.getitem(torch.tensor(x), item), x[item])
    value = -1 - x[item]
    written = subscripts.setitem(torch.tensor(x), item, torch.tensor(value))
    x[item] = value
    assert np.array_equal(written, x)


def test_an_empty_index_changes_nothing():
    x = torch.ones(5, 3)
    assert torch.equal(subscripts.setitem(x, torch.zeros(0, dtype=torch.int64), 1.5), x)


def test_overlapping_windows_add_their_gradients():
    x = torch.zeros(6, requires_grad=True)
    views.as_strided(x, [4, 3], [1, 1], 0, None).sum().backward()
    assert x.grad.tolist() == [1, 2, 3, 3, 2, 1]


def test_a_ranges_length_is_free_only_where_rounding_decides_it():
    def length(end, observed):
        return len(creation.arange(1, end, 0.1, None, torch.zeros(observed)))

    assert [length(1.3, observed) for observed in (2, 3, 4, 5)] == [4, 3, 4, 4]
    assert [length(1.35, observed) for observed in (3, 4, 5)] == [4, 4, 4]
