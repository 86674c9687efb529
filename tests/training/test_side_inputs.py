"""Side tables that the models of a run or a sweep do not read."""

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet import CascnetError
from tests.helpers import as_frame


@pytest.fixture(scope="module")
def cascades(simulated):
    return simulated.take(np.arange(150))


def test_side_table_that_no_model_reads_is_rejected(cascades, tmp_path):
    values = np.random.default_rng(0).random((len(cascades), 2))
    vectors = pl.DataFrame({"cascade": cascades.ids, "v": values})
    with_vectors = cascnet.read(as_frame(cascades), vectors=vectors)
    for model in ("hawkes", "frrpp", {"name": "ridge", "groups": ["temporal"]}):
        with pytest.raises(CascnetError, match="`vectors` would be ignored"):
            cascnet.train(with_vectors, model)
    with pytest.raises(CascnetError, match="loglinear and rpp cannot read"):
        cascnet.sweep(with_vectors, {"model": ["loglinear", "rpp"]}, tmp_path)
    table = cascnet.sweep(with_vectors, {"model": ["loglinear", "ridge"]}, tmp_path)
    assert table["unread inputs"].to_list() == ["vectors", None]
