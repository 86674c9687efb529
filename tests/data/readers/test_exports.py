"""Tests on synthetic files that imitate real exports. `expected.jsonl` lists the cases."""

import json
from pathlib import Path

import numpy as np
import pytest

import cascnet
from cascnet import CascnetError
from cascnet.cli.arguments import create_parser
from cascnet.cli.files import read_input_cascades
from cascnet.cli.main import main
from cascnet.data.ids import decode_ids

EXPORTS_DIRECTORY = Path(__file__).parent / "exports"
CASES = [
    json.loads(line) for line in (EXPORTS_DIRECTORY / "expected.jsonl").read_bytes().splitlines()
]


def select_cases(key, has_command=False):
    """Return a decorator that parametrizes a test with the cases that have `key`."""
    cases = [case for case in CASES if key in case and ("command" in case) == has_command]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["file"])


@pytest.fixture(autouse=True)
def exports_directory(monkeypatch):
    monkeypatch.chdir(EXPORTS_DIRECTORY)


def read_case(case):
    """Read the file of `case` with its command-line options."""
    arguments = create_parser().parse_args(["inspect", case["file"], *case["options"]])
    return read_input_cascades(arguments)


def summarize_cascades(cascades):
    """Return all statistics that a case can specify under the key `expected`."""
    ids = [str(cascade_id) for cascade_id in cascades.ids]
    parent_indices = cascades.compute_parent_indices()
    child_indices = np.flatnonzero(parent_indices >= 0)
    users = decode_ids(cascades.user, cascades.text_users)
    return cascnet.inspect(cascades) | {
        "sizes": dict(zip(ids, cascades.lengths.tolist(), strict=True)),
        "sorted_sizes": sorted(cascades.lengths.tolist()),
        "observed_in_1h": dict(zip(ids, cascades.count_before(3600).tolist(), strict=True)),
        "events_below_depth_1": np.count_nonzero(cascades.parent > 0),
        "parent_user_of": {users[index]: users[parent_indices[index]] for index in child_indices},
    }


@select_cases("expected")
def test_export_gives_expected_cascades(case, messages):
    actual = summarize_cascades(read_case(case))
    expected = dict(case["expected"])
    assert all(word in messages.text for word in expected.pop("log_mentions", ()))
    assert expected.pop("parent_user_of", {}).items() <= actual["parent_user_of"].items()
    dropped_count = expected.pop("dropped_and_reported", 0)
    if dropped_count:
        assert dropped_count in actual["repairs"].values()
    assert {name: actual[name] for name in expected} == expected


@select_cases("expected_error_mentions")
def test_ambiguous_export_raises_error_that_names_cause(case):
    with pytest.raises(CascnetError) as error:
        read_case(case)
    assert all(word in str(error.value) for word in case["expected_error_mentions"])


@select_cases("expected_error_mentions", has_command=True)
def test_command_on_unsupported_export_fails_and_names_cause(case, tmp_path, capsys):
    assert main([*case["command"], f"data.path={case['file']}", f"output={tmp_path}"]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in case["expected_error_mentions"])
