"""The `cascnet embed` command."""

from argparse import Namespace

from cascnet.cli.files import (
    get_output_path,
    write_output,
)
from cascnet.cli.model_inputs import load_model_inputs, log_missing_forecasts

# The formats in which a cell can hold an array.
NESTED_SUFFIXES = (".parquet", ".jsonl")


def run_embed(arguments: Namespace) -> None:
    """Write the embedding of each cascade of a file."""
    output_path = get_output_path(arguments)
    model, cascades, options = load_model_inputs(arguments)
    table = model.compute_embeddings(cascades, **options)
    embeddings = table["embedding"]
    log_missing_forecasts(embeddings.null_count())
    if output_path is None or output_path.suffix.lower() not in NESTED_SUFFIXES:
        names = [f"embedding_{index}" for index in range(embeddings.dtype.size)]  # type: ignore[attr-defined]
        table = table.with_columns(embeddings.arr.to_struct(names)).unnest("embedding")
    write_output(table, output_path)
