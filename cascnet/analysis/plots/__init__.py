"""The plots of the reports. Each is a matplotlib figure, which notebooks display inline."""

from cascnet.analysis.plots.cascade import forecast, tree
from cascnet.analysis.plots.data import (
    early_against_final,
    growth_curves,
    growth_shapes,
    size_distribution,
    structure,
    volume,
)
from cascnet.analysis.plots.explanations import embeddings, explanation
from cascnet.analysis.plots.predictability import ceiling, ladder
from cascnet.analysis.plots.runs import (
    calibration,
    error_by_size,
    learned,
    learning_curves,
    predicted_against_actual,
)

__all__ = [
    "calibration",
    "ceiling",
    "early_against_final",
    "embeddings",
    "error_by_size",
    "explanation",
    "forecast",
    "growth_curves",
    "growth_shapes",
    "ladder",
    "learned",
    "learning_curves",
    "predicted_against_actual",
    "size_distribution",
    "structure",
    "tree",
    "volume",
]
