import pytest
import yaml

from cascnet.cli.main import main


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command, checks its exit status, and returns its output."""

    def run_command(*arguments, expected_status=0):
        status = main(arguments)
        captured = capsys.readouterr()
        assert status == expected_status, captured.err
        return captured

    return run_command


@pytest.fixture
def show_configs(run_cli):
    """Return a function that gives the configs of `cascnet train --show ARGUMENTS`."""

    def load_configs(arguments):
        return list(yaml.safe_load_all(run_cli("train", "--show", *arguments.split()).out))

    return load_configs
