"""Tests of the checkpoints that the package ships."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cascnet
from cascnet.models.shipped import MODEL_CARD_FILE, list_shipped_checkpoints

EXAMPLE_EVENTS_PATH = Path(cascnet.__file__).parent.parent / "examples/events.csv"
EXPECTED_PREDICTIONS_PATH = Path(__file__).with_name("shipped_predictions.csv")
MAX_TOTAL_BYTES = 15e6

every_checkpoint = pytest.mark.parametrize("name", list_shipped_checkpoints())


def test_checkpoints_cover_expected_models_within_size_limit():
    directories = list_shipped_checkpoints().values()
    model_names = {cascnet.load(directory).name for directory in directories}
    assert model_names == {"cascnet", "cascn", "deepcas", "deephawkes", "vacas"}
    paths = [path for directory in directories for path in directory.iterdir()]
    assert sum(path.stat().st_size for path in paths) < MAX_TOTAL_BYTES


@every_checkpoint
def test_checkpoint_reproduces_stored_predictions(name):
    growth = cascnet.load(name).predict(EXAMPLE_EVENTS_PATH)["predicted_growth"]
    assert growth.count() >= 10
    expected_growth = pl.read_csv(EXPECTED_PREDICTIONS_PATH)[name]
    np.testing.assert_allclose(growth, expected_growth, rtol=2e-3, atol=1e-4)


@every_checkpoint
def test_checkpoint_has_model_card_and_no_real_user_data(name):
    model = cascnet.load(name)
    card = (list_shipped_checkpoints()[name] / MODEL_CARD_FILE).read_text()
    has_vocabulary = model.find_known_users(np.arange(3)) is not None
    assert not has_vocabulary or (model.provenance.simulated and "emonstration" in card)
    assert not [key for key in model.state_dict() if key.startswith("record.")]
    assert all(f"| {row} |" in card for row in ("Data", "Task", "Scores", "Limits", "Rebuild"))
