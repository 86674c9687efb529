"""The `cascnet plot` command."""

import hashlib
from argparse import Namespace
from pathlib import Path
from urllib.parse import quote

from cascnet.analysis import plots
from cascnet.analysis.plots.data import draw_data_plots
from cascnet.analysis.plots.figure import Plot
from cascnet.analysis.run_report import draw_run_plots, draw_training_plots
from cascnet.cli.files import get_provided_options, read_input_cascades
from cascnet.runs.result import METRICS_FILE, RunResult
from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.files import write_atomically
from cascnet.utils.logging import log

# For each file format, the metadata key that names the program that wrote the file.
CREATOR_KEYS = {"pdf": "Creator", "svg": "Creator", "png": "Software"}


def run_plot(arguments: Namespace) -> None:
    """Write the figures of a run or of a data set, one file per figure and format."""
    file_formats = _get_file_formats(arguments)
    output_directory = Path(arguments.output).expanduser()
    if output_directory.is_file() or output_directory.suffix[1:].lower() in CREATOR_KEYS:
        raise CascnetError(f"--output must be a directory; got the file {output_directory}.")
    input_path = Path(arguments.file).expanduser()
    if (input_path / METRICS_FILE).is_file():
        figures = _draw_run_figures(arguments)
    else:
        figures = _draw_data_figures(arguments)
    names = arguments.plots or list(figures)
    for name in names:
        if name not in figures:
            raise create_unknown_name_error("plot", name, figures)

    # A file is replaced only if its metadata shows that it was plotted from the same input.
    creator = f"cascnet plot {hashlib.sha256(bytes(input_path.resolve())).hexdigest()[:16]}"
    outputs = {
        output_directory / f"{name}.{file_format}": (figures[name], file_format)
        for name in names
        for file_format in file_formats
    }
    for path in outputs:
        if path.exists() and creator.encode() not in path.read_bytes():
            raise CascnetError(
                f"{path} exists, and is not a figure of {arguments.file}. "
                "Choose another --output directory, or delete the file."
            )
    for path, (figure, file_format) in outputs.items():
        metadata = {CREATOR_KEYS[file_format]: creator}
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, format=file_format, metadata=metadata)
        log.info("Wrote %s", path)


def _get_file_formats(arguments: Namespace) -> list[str]:
    if arguments.format and CREATOR_KEYS.keys() & arguments.format.lower().split(","):
        raise CascnetError(
            f"--format is the format of the input. Use --save-as {arguments.format}."
        )
    file_formats = [name.lower() for name in arguments.save_as] or [""]
    for name in file_formats:
        if name not in CREATOR_KEYS:
            raise create_unknown_name_error("--save-as format", name, CREATOR_KEYS)
    return file_formats


def _draw_run_figures(arguments: Namespace) -> dict[str, Plot]:
    for name in get_provided_options(arguments, "observe", "horizon", "cascades", "model"):
        raise CascnetError(f"--{name} applies to data, but {arguments.file} is a run directory.")
    record = RunResult.from_directory(arguments.file)
    figures = draw_run_plots(record) | draw_training_plots(record)
    return {_encode_file_name(name.lower().replace(" ", "_")): figures[name] for name in figures}


def _draw_data_figures(arguments: Namespace) -> dict[str, Plot]:
    if not arguments.cascades:
        for name in get_provided_options(arguments, "model", "observe"):
            raise CascnetError(f"--{name} requires --cascades ID,ID, the cascades to plot.")
    cascades = read_input_cascades(arguments)
    if not arguments.cascades:
        return draw_data_plots(cascades, arguments.horizon)

    model = None
    if arguments.model:
        from cascnet import load

        model = load(arguments.model)
    options = get_provided_options(arguments, "observe", "horizon")
    figures = {}
    for cascade_id in arguments.cascades:
        suffix = _encode_file_name(cascade_id)
        if model is None or cascades.counts is None:
            figures[f"tree_{suffix}"] = plots.tree(cascades, cascade_id, model=model, **options)
        if model is not None:
            figures[f"forecast_{suffix}"] = plots.forecast(model, cascades, cascade_id, **options)
    return figures


def _encode_file_name(text: str) -> str:
    """Percent-encode the characters of `text` that could be special in a path."""
    return quote(text, safe="")
