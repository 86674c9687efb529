"""The `cascnet compare` command."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl
from rich.console import Console
from rich.text import Text

from cascnet.analysis.comparison import compare_runs, parse_names
from cascnet.analysis.comparison_formats import (
    escape_latex,
    escape_markdown,
    format_comparison,
    join_latex_cells,
    join_markdown_cells,
)
from cascnet.analysis.pivot_table import format_fold_count, get_pivoted_keys
from cascnet.analysis.run_settings import collect_runs
from cascnet.analysis.scores import ScoreTable
from cascnet.cli.files import format_csv, get_provided_options, get_report_path
from cascnet.cli.tables import print_table
from cascnet.utils.logging import format_cell, log

_BEST_SCORE_PATTERN = r"-?[\d,]+\.\d+( ± [\d,.]+)?\*"


def run_compare(arguments: Namespace) -> None:
    """Print the comparison of the runs in the requested format, and write its report."""
    report_path = get_report_path(arguments)
    options = get_provided_options(arguments, "baseline", "metric", "part", "columns")
    runs = collect_runs(arguments.directories)
    if report_path is None:
        table = compare_runs(runs, separately=arguments.separately, **options)
    else:
        from cascnet.analysis.sweep_report import build_sweep_report, compare_automatically

        if arguments.columns or arguments.separately:
            table = compare_runs(runs, separately=arguments.separately, **options)
        else:
            table = compare_automatically(runs, **options)
        build_sweep_report(runs, table).save(report_path)
        log.info("Wrote %s", report_path)

    if arguments.style == "json":
        print(json.dumps(table.to_dicts(), indent=2))
    elif arguments.style == "csv":
        print(format_csv(table), end="")
    elif not get_pivoted_keys(table) and len(parse_names("metric", arguments.metric)) < 2:
        _print_rankings(table, arguments.style)
    elif arguments.style:
        print(format_comparison(table, arguments.style), end="")
    else:
        text = Text(format_comparison(table))
        text.highlight_regex(_BEST_SCORE_PATTERN, "bold")
        Console().print(text, soft_wrap=True, end="")


def _print_rankings(table: pl.DataFrame, style: str | None) -> None:
    """Print each group's score, its difference from the baseline, and its run counts."""
    printers = {"markdown": _print_markdown, "latex": _print_latex}
    has_titles = "setting" in table.columns
    for partition in table.partition_by("setting") if has_titles else [table]:
        groups = partition.to_dicts()
        title = partition["setting"][0] if has_titles else None
        if style is None:
            print_table(*_format_groups(groups), title)
        else:
            printers[style](groups, title)
        print()
    if (table["folds"] > 1).any():
        log.info("Scores are pooled over folds. --columns split.fold shows each.")
    log.info("Intervals: 95%, by a paired bootstrap over cascades and seeds.")


def _format_groups(groups: list[dict[str, Any]]) -> ScoreTable:
    score_name = f"{groups[0]['part']} {groups[0]['metric']}"
    header = ["runs", score_name, "difference", "n", "failed", "time"]
    return ScoreTable(header, [_format_group(group) for group in groups])


def _format_group(group: dict[str, Any]) -> list[Any]:
    score = format_cell(group["mean"])
    if group["std"] is not None:
        score += f" ± {group['std']:.3f}"
    if group["folds"] and group["missing_folds"]:
        score = format_fold_count(group)
    difference = "baseline" if group["baseline"] else "-"
    if group["difference"] is not None:
        difference = f"{group['difference']:+.3f}"
    if group["low"] is not None:
        difference += f" [{group['low']:+.3f}, {group['high']:+.3f}]"
    failures = str(group["failures"])
    if group["unfinished"]:
        failures += f" ({group['unfinished']} unfinished)"
    duration = "-" if group["seconds"] is None else f"{group['seconds']:,.1f} s"
    return [group["name"], score, difference, group["n"], failures, duration]


def _format_marked_rows(
    groups: list[dict[str, Any]], escape: Callable[[Any], str], bold_template: str, tie_mark: str
) -> ScoreTable:
    """Return escaped cells, with the best score in bold and `tie_mark` after those that tie."""
    header, rows = _format_groups(groups)
    marked_rows = []
    for group, row in zip(groups, rows, strict=True):
        name, score, *other_cells = map(escape, row)
        if group["best"]:
            score = bold_template.format(score)
        elif group["tied"]:
            score += tie_mark
        marked_rows.append([name, score, *other_cells])
    return ScoreTable(list(map(escape, header)), marked_rows)


def _print_markdown(groups: list[dict[str, Any]], title: str | None) -> None:
    header, rows = _format_marked_rows(groups, escape_markdown, "**{}**", "†")
    if title:
        print(f"{escape_markdown(title)}\n")
    alignments = ["---"] + ["--:"] * (len(header) - 1)
    for cells in (header, alignments, *rows):
        print(join_markdown_cells(cells))


def _print_latex(groups: list[dict[str, Any]], title: str | None) -> None:
    header, rows = _format_marked_rows(groups, escape_latex, r"\textbf{{{}}}", r"$^\dagger$")
    if title:
        print(f"% {format_cell(title)}")
    alignments = "l" + "r" * (len(header) - 1)
    print(rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", join_latex_cells(header), sep="\n")
    print(r"\midrule", *map(join_latex_cells, rows), r"\bottomrule", r"\end{tabular}", sep="\n")
