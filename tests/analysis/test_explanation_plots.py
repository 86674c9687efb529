"""The plots of embeddings and explanations."""

import numpy as np
import polars as pl
import pytest

from cascnet import CascnetError, plots

EMBEDDINGS = pl.DataFrame(
    {"embedding": [[3.0, 0], None, [-3.0, 0], [0.0, 1], [0.0, -1]], "growth": [0, 7, 1, 2, 99]}
)
EXPLANATION = pl.DataFrame(
    {"cascade": 7, "source": [*"abc", "event 3 (2 s, user x)"], "contribution": [0.5, -3, 0.25, 2]}
).with_columns(baseline=1.0, forecast=2.0, scale=pl.lit("growth"), is_additive=False)


def test_embeddings_plot_shows_principal_components():
    plot = plots.embeddings(EMBEDDINGS, color="growth")
    (markers,) = plot.ax.collections
    np.testing.assert_allclose(abs(markers.get_offsets()), [[3, 0], [3, 0], [0, 1], [0, 1]])
    assert markers.get_array().tolist() == [1, 2, 3, 100]
    assert plot.ax.get_xlabel() == "principal component 1 (90%)"
    assert "1 + growth (log scale)" in plot.to_svg()


def test_embeddings_plot_accepts_one_dimension_and_categories():
    frame = pl.DataFrame({"embedding": [[1.0], [2.0], [4.0]]})
    plot = plots.embeddings(frame, color=["b", None, "a"], label="type")
    assert [text.get_text() for text in plot.ax.get_legend().get_texts()] == ["type: a", "type: b"]


def test_explanation_plot_shows_largest_sources_and_remainder():
    plot = plots.explanation(EXPLANATION, "7", top=2)
    assert [bar.get_width() for bar in plot.ax.patches] == [-3, 2, 0.75]
    assert [label.get_text() for label in plot.ax.get_yticklabels()] == [
        "b",
        "event 3 (2 s)",
        "2 others",
    ]
    assert "baseline 1, forecast 2, not additive" in plot.ax.get_title("left")


def test_invalid_arguments_raise():
    with pytest.raises(CascnetError, match="no cascade 8"):
        plots.explanation(EXPLANATION, 8)
    with pytest.raises(CascnetError, match="has 2 values, expected 5"):
        plots.embeddings(EMBEDDINGS, color=[1, 2])
    with pytest.raises(CascnetError, match="size"):
        plots.embeddings(EMBEDDINGS, color="size")
