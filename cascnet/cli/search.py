"""The `cascnet search` command."""

from argparse import Namespace
from pathlib import Path

from cascnet.cli.overrides import (
    add_files_to_errors,
    expand_overrides,
    get_config_sources,
    parse_search_space,
)
from cascnet.cli.train import print_run
from cascnet.orchestration.search import DEFAULT_TRIAL_COUNT, execute_search
from cascnet.orchestration.sources import open_source, resolve_source
from cascnet.training.config import RunConfig
from cascnet.utils.errors import CascnetError


def run_search(arguments: Namespace) -> None:
    """Search for the best settings and print the scores of their run."""
    fixed_overrides, space = parse_search_space(arguments.overrides)
    job, *other_jobs = expand_overrides(
        fixed_overrides, multirun=False, **get_config_sources(arguments)
    )
    config = job.config
    if other_jobs:
        raise CascnetError("A search starts from one config, not from an experiment's variants.")
    if config.get("launcher"):
        raise CascnetError("A search runs its trials in this process, so it takes no `launcher`.")
    with add_files_to_errors(job.user_files):
        if referenced_keys := sorted(job.referenced_keys & space.keys()):
            raise CascnetError(
                f"Cannot search {referenced_keys[0]}: an interpolation refers to it, and is "
                "resolved only once. Sweep over it with `cascnet train -m` instead."
            )
        RunConfig.from_dict(config)
        source = resolve_source(config.get("data", {}))
    trial_count = DEFAULT_TRIAL_COUNT if arguments.trials is None else arguments.trials
    output_directory = Path(config.get("output") or "runs/search")
    print_run(execute_search(config, open_source(source), space, trial_count, output_directory))
