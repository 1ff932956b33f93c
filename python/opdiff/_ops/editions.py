"""For records that released recordings were made without, and must replay without."""

from functools import partial

from opdiff._records.record import op

since_edition_3 = partial(op, formerly={2: None})
