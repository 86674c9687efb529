"""Detect the format of a file or directory, and find the auxiliary files that it requires."""

import os
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cascnet.data.readers.options import ReadOptions
from cascnet.data.readers.text import (
    COMPRESSION_SUFFIXES,
    list_files,
    read_first_lines,
    read_text,
    require_file,
)
from cascnet.data.readers.tweet_records import is_notice, is_tweet_record
from cascnet.utils.errors import CascnetError

# The names of the training, validation and test files in published datasets.
_GENERIC_SPLIT_FILE_NAMES = ("train.txt", "val.txt", "test.txt")
SPLIT_FILE_NAMES = (
    ("cascade.txt", "cascadevalid.txt", "cascadetest.txt"),
    ("cascade_train.txt", "cascade_val.txt", "cascade_test.txt"),
    _GENERIC_SPLIT_FILE_NAMES,
)
CED_POST_DIRECTORY_NAME = "original-microblog"
SEISMIC_DATA_FILE_NAME = "data.csv"
SEISMIC_INDEX_FILE_NAME = "index.csv"
TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".parquet",
    ".json",
    ".jsonl",
    ".ndjson",
    ".xlsx",
    *COMPRESSION_SUFFIXES,
)
# A tweet stream may start with notices, such as deletions. At most this many records are examined.
MAX_LEADING_NOTICES = 10_000

# Limits on the sample from which a format is detected.
_SAMPLE_FILE_COUNT = 5
_SAMPLE_LINE_COUNT = 5
_SAMPLE_LINE_LENGTH = 500

# The options that apply to a single format, and that format.
_FORMAT_BY_OPTION = {"columns": "table", "event_columns": "table", "dates": "citations"}
_CED_GLOBS = (
    CED_POST_DIRECTORY_NAME,
    f"*/{CED_POST_DIRECTORY_NAME}",
    f"*/*/{CED_POST_DIRECTORY_NAME}",
)
# The locations of the files in datasets that have one file per cascade.
_CASCADE_FILE_GLOBS = ("*.txt", "tree/*.txt", "*/tree/*.txt", "*/*/tree/*.txt")

_NUMBER = r"-?[\d.]+(?:[eE][+-]?\d+)?"
_MSHGAT_LINE_PATTERN = re.compile(rf"\s*[^\s,]+ [^\s,]+ {_NUMBER}(,|\s*$)")
_FOREST_LINE_PATTERN = re.compile(rf"\s*[^\s,]+,{_NUMBER}(\s+[^\s,]+,{_NUMBER}(\s|$)|\s*$)")
_TOPOLSTM_LINE_PATTERN = re.compile(rf"\s*[^\s,]+( [^\s,]+ {_NUMBER})+\s*")
# Matches the node list of a NetInf file, up to the first cascade.
NETINF_HEADER_PATTERN = re.compile(
    rf"(\d+,[^\n]*\n)++[ \t\r]*\n(?=([^;\s]*;)?\d+,{_NUMBER}[,;]\d+,{_NUMBER})"
)
_PATH_LINE_PATTERN = re.compile(r"([^\t]*\t){4}\s*[^\s:]+:[\d.]+(\s+[^\s:]+:\S+)*(\s+\S*)?\s*")
_CASFLOW_LINE_PATTERN = re.compile(r"[^\t]+\t([^\s:]+):[\d.]+(\t[^\s:]+,[^\s:]+:|\t\d+\s*$)")
_DEEPCAS_LINE_PATTERN = re.compile(r"[^\t]+\t[^\t]+\t[^\t]*\t\d+\t(\d+:\d+:[\d.]+[ \t]|\t\d)")
_TREE_LINE_PATTERN = re.compile(r"\s*\[.*\]\s*->\s*\[")
_CITATION_LINE_PATTERN = re.compile(r"\d+[ \t]+\d+\s*")
_TIDEH_LINE_PATTERN = re.compile(rf"\s*{_NUMBER}\s+{_NUMBER}\s*")


def resolve_source_path(name: str | os.PathLike[str]) -> Path:
    """Return the file, directory or glob pattern to read for `name`.

    A pattern with a single match resolves to that file. The directory and the index file of the
    SEISMIC dataset both resolve to its data file.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        data_path = path / SEISMIC_DATA_FILE_NAME
        is_seismic = data_path.is_file() and (path / SEISMIC_INDEX_FILE_NAME).is_file()
        return data_path if is_seismic else path
    files = list_files(path)
    if len(files) > 1:
        return path
    file = files[0]
    if file.name == SEISMIC_INDEX_FILE_NAME and "start_ind" in read_first_lines(file)[0]:
        return require_file(file.with_name(SEISMIC_DATA_FILE_NAME))
    return file


def detect_format(path: Path, options: ReadOptions) -> str:
    """Return the format of a file, a directory or a glob pattern, as a value of `Format`.

    Raises:
        CascnetError: If `options` contradicts the format.
    """
    if path.is_file():
        format_name = options.format or _detect_file_format(path, options)
    else:
        format_name = _detect_directory_format(path, options)
        if options.format not in (None, format_name):
            raise CascnetError(
                f"{path} contains files in the format {format_name}, but format={options.format}."
            )
    for option_name, required_format in _FORMAT_BY_OPTION.items():
        if getattr(options, option_name) and format_name != required_format:
            raise CascnetError(
                f"The option `{option_name}` applies to the format {required_format}, but {path} "
                f"has the format {format_name}."
            )
    return format_name


def find_auxiliary_files(path: Path, format_name: str, options: ReadOptions) -> list[Path]:
    """Return the files that the reader of `format_name` takes as arguments after `path`."""
    if format_name == "seismic":
        return [require_file(path.with_name(SEISMIC_INDEX_FILE_NAME))]
    if format_name == "citations":
        return [_find_dates_file(path, options)]
    return []


def list_split_files(path: Path) -> list[tuple[int, Path]]:
    """Return a pair of a split index and a path for each file that `path` refers to.

    The index is 0, 1 or 2 for the training, validation and test files of a published dataset,
    and -1 for all other files.
    """
    for file_names in SPLIT_FILE_NAMES:
        split_files = [path / file_name for file_name in file_names]
        if all(file.is_file() for file in split_files):
            return list(enumerate(split_files))
    return [(-1, file) for file in list_files(path, [".txt"])]


def _find_dates_file(citations_path: Path, options: ReadOptions) -> Path:
    """Return `options.dates`, or else the sibling file with the suffix `-dates.txt`."""
    if options.dates is not None:
        return require_file(options.dates)
    stem = citations_path.name.removesuffix(".gz").removesuffix(".txt")
    for suffix in ("-dates.txt.gz", "-dates.txt"):
        dates_path = citations_path.with_name(stem + suffix)
        if dates_path.is_file():
            return dates_path
    raise CascnetError(
        f"{citations_path} contains citations, which require the papers' publication dates. "
        f"Put {stem}-dates.txt in the same directory, or set the option `dates` to its path."
    )


def _detect_directory_format(path: Path, options: ReadOptions) -> str:
    """Detect the format of a directory or a glob pattern."""
    dataset_format = _detect_published_dataset(path, options)
    if dataset_format is not None:
        return dataset_format
    files = list_files(path, TABLE_SUFFIXES)
    if not files:
        raise CascnetError(f"The directory {path} contains neither tables nor a known dataset.")
    format_name = options.format or _detect_file_format(files[0], options)
    if format_name in ("citations", "seismic"):
        raise CascnetError(
            f"{path} contains files in the format {format_name}. Specify the path of the event "
            "file instead."
        )
    return format_name


def _detect_published_dataset(path: Path, options: ReadOptions) -> str | None:
    """Return the format if `path` has the directory layout of a published dataset, or None."""
    for file_names in SPLIT_FILE_NAMES:
        train_file = path / file_names[0]
        if not train_file.is_file():
            continue
        format_name = _detect_file_format(train_file, options)
        if format_name == "table":
            continue
        # A file named train.txt does not imply that the other two splits exist.
        if file_names != _GENERIC_SPLIT_FILE_NAMES:
            for file_name in file_names[1:]:
                require_file(path / file_name)
        return format_name

    if any(next(path.glob(pattern), None) for pattern in _CED_GLOBS):
        return "ced"
    for pattern in _CASCADE_FILE_GLOBS:
        sample_paths = sorted(path.glob(pattern))[:_SAMPLE_FILE_COUNT]
        for file in filter(Path.is_file, sample_paths):
            format_name = _detect_file_format(file, options)
            if format_name in ("trees", "tideh"):
                return format_name
    return None


def _detect_file_format(path: Path, options: ReadOptions) -> str:
    """Detect the format from the first lines of `path`. The fallback is "table"."""
    lines = [
        line
        for line in read_first_lines(path, options.encoding)
        if line.strip() and not line.startswith("#")
    ]
    if not lines:
        return "table"
    first_line = lines[0]
    sample_lines = lines[:_SAMPLE_LINE_COUNT]
    # The last line may be truncated, so it is used only if there is no other.
    complete_lines = lines[:-1][:_SAMPLE_LINE_COUNT] or lines

    starts_as_json = first_line.lstrip().startswith(("{", "["))
    if starts_as_json and not options.columns and _has_tweets(path, options):
        return "tweets"
    if any(map(_is_path_line, lines[:2])) or all(map(_CASFLOW_LINE_PATTERN.match, complete_lines)):
        return "paths"
    if _DEEPCAS_LINE_PATTERN.match(first_line):
        return "deepcas"
    if _TREE_LINE_PATTERN.match(first_line[:_SAMPLE_LINE_LENGTH]):
        return "trees"
    if "relative_time_second" in first_line and not options.columns:
        return "seismic"
    # TiDeH and citation files both have two numbers per line, but the first line of a TiDeH file
    # ends in a fractional number of days.
    has_number_pairs = len(lines) > 1 and all(map(_TIDEH_LINE_PATTERN.fullmatch, sample_lines))
    if has_number_pairs and "." in first_line:
        return "tideh"
    if all(map(_CITATION_LINE_PATTERN.fullmatch, sample_lines)):
        return "citations"
    if any(" " in line for line in sample_lines) and _has_sequence_lines(complete_lines):
        return "sequences"
    if re.match(r"\d+,", first_line) and NETINF_HEADER_PATTERN.match(
        read_text(path, options.encoding)
    ):
        return "sequences"
    return "table"


def _has_tweets(path: Path, options: ReadOptions) -> bool:
    """Return whether the first JSON record of `path` that is not a notice contains tweets."""
    from cascnet.data.readers.json_records import iterate_records

    # A malformed file is reported later, by the reader of the detected format.
    with suppress(CascnetError):
        records = iterate_records(path, options.encoding, Counter())
        for _, record in islice(records, MAX_LEADING_NOTICES):
            if not is_notice(record):
                return is_tweet_record(record)
    return False


def _is_path_line(line: str) -> bool:
    """Return whether `line` has five tab-separated fields, of which the last lists paths."""
    if not _PATH_LINE_PATTERN.fullmatch(line[:_SAMPLE_LINE_LENGTH]):
        return False
    # A time of day in a table's fifth column matches too, but does not start with the root user.
    _, root_user, _, _, paths = line.split("\t", 4)
    return paths.lstrip().startswith((f"{root_user}:", f"{root_user}/", "-1/"))


def _has_sequence_lines(lines: list[str]) -> bool:
    """Return whether all `lines` are in the format of FOREST, MS-HGAT or Topo-LSTM."""
    return (
        all(map(_FOREST_LINE_PATTERN.match, lines))
        or all(map(_MSHGAT_LINE_PATTERN.match, lines))
        or all(map(_TOPOLSTM_LINE_PATTERN.fullmatch, lines))
    )
