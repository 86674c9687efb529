from typing import Literal

import numpy as np
import pytest

from cascnet import CascnetError
from cascnet.utils.config import PositiveInt, Proportion, parse_option_values


def create_model(
    *,
    layers: PositiveInt = 1,
    dropout: Proportion | None = None,
    pooling: Literal["sum", "mean"] = "sum",
    bias: bool = True,
    sizes: tuple[PositiveInt, ...] = (),
):
    """Declare the options that the tests validate."""


def test_values_are_converted_to_builtin_types():
    values = {"layers": np.int64(3), "dropout": 0, "sizes": [1, 2]}
    parsed_values = parse_option_values(create_model, values, "model")
    assert parsed_values == {"layers": 3, "dropout": 0.0, "sizes": (1, 2)}
    assert type(parsed_values["layers"]) is int
    assert type(parsed_values["dropout"]) is float


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"layers": 0}, "model.layers must be a whole number, 1 or more, not 0"),
        ({"layers": True}, "whole number"),
        ({"layers": 1.5}, "whole number"),
        ({"dropout": float("nan")}, "from 0 to below 1"),
        ({"pooling": "max"}, "one of sum, mean"),
        ({"bias": "no"}, "true or false"),
        ({"sizes": 3}, "a list"),
        ({"size": 3}, "Did you mean 'sizes'. Choose from: bias, dropout, layers, pooling, sizes"),
    ],
)
def test_invalid_option_raises_error_with_expected_values(values, message):
    with pytest.raises(CascnetError, match=message):
        parse_option_values(create_model, values, "model")
