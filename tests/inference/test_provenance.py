"""Tests of the checks of a file against a model's training file."""

import numpy as np
import polars as pl
import pytest

import cascnet
from tests.helpers import as_frame


def test_reordered_vector_columns_raise_error(simulated):
    events = as_frame(simulated.take(np.arange(100)))
    vectors = pl.DataFrame({"cascade": simulated.ids[:100], "a": np.arange(100), "b": np.ones(100)})
    model = cascnet.train(cascnet.read(events, vectors=vectors), "ridge").model
    with pytest.raises(cascnet.CascnetError, match=r"another order.*a, b"):
        model.predict(cascnet.read(events, vectors=vectors.select("cascade", "b", "a")))
