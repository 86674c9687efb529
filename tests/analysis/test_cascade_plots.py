"""Tests of the plots of a single cascade."""

import numpy as np
import pytest

import cascnet
from cascnet import CascnetError, plots
from cascnet.data.timestamps import DAY, HOUR
from tests.helpers import fit_on_splits, read_rows, split_cascades

ROWS = [("a", time) for time in (0, 600, 1200, 8000, 30000)] + [("b", 100)]


def get_line(plot, label):
    (line,) = (line for line in plot.ax.lines if line.get_label().startswith(label))
    return line.get_xydata()


def test_forecast_band_spans_cut_to_horizon_and_actual_ends_with_recording():
    model = cascnet.load("cascnet-base")
    cascades = read_rows("cascade time", *ROWS, end=12 * HOUR)
    row = model.predict(cascades).row(0, named=True)
    plot = plots.forecast(model, cascades, "a")
    assert get_line(plot, "observed")[-1].tolist() == [HOUR, 3]
    assert get_line(plot, "actual")[-1].tolist() == [12 * HOUR, 5]
    assert get_line(plot, "cut at 1h")[0, 0] == HOUR
    (band,) = plot.ax.collections
    vertices = band.get_paths()[0].vertices
    assert set(vertices[vertices[:, 0] == HOUR, 1]) == {3}
    assert set(vertices[vertices[:, 0] == DAY, 1]) == {3 + row["growth_q05"], 3 + row["growth_q95"]}


def test_forecast_of_fixed_horizon_is_point_of_full_table(simulated):
    cascades = simulated.take(np.arange(100))
    model = fit_on_splits("ridge", split_cascades(cascades))
    plot = plots.forecast(model, cascades, cascades.ids[60])
    expected_size = model.predict(cascades)["predicted_size"][60]
    np.testing.assert_allclose(get_line(plot, "forecast"), [[DAY, expected_size]])
    assert "ridge on simulated" in plot.ax.get_title("left")


@pytest.mark.parametrize("options", [{"observe": "1h"}, {"as_of": 1200}], ids=str)
def test_tree_separates_observed_from_later_events(options):
    plot = plots.tree(read_rows("cascade time", *ROWS), "a", **options)
    assert get_line(plot, "observed (3)")[1:, 0].tolist() == [600, 1200]
    assert get_line(plot, "later (2)")[:, 0].tolist() == [8000, 30000]


def test_tree_of_count_table_raises():
    with pytest.raises(CascnetError, match="count table"):
        plots.tree(read_rows("cascade time count", (1, 60, 5), (1, 120, 2)), 1)
