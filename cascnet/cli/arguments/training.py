"""The arguments of `train` and `search`."""

from argparse import ArgumentParser

TRAIN_EXAMPLES = """\
examples:
  cascnet train                                  simulated cascades
  cascnet train model=deephawkes data.path=events.csv task.observe=1h task.horizon=24h
  cascnet train -m model=loglinear,deephawkes seed=0,1,2 output=runs/b
  cascnet train optimizer=sgd scheduler=cosine 'callbacks=[model_checkpoint,early_stopping]'
  cascnet train --config-dir conf experiment=mine

sections: data, task, split, model, fit, optimizer, scheduler, trainer, callbacks, logger, launcher;
and seed, init, output, experiment. ~KEY deletes a key that a config file sets.
--show prints every setting, and `cascnet list` the options of each config group.
"""


SEARCH_EXAMPLE = """\
example:
  cascnet search model=deephawkes data.path=events.csv 'fit.lr=tag(log,interval(1e-4,1e-2))' \\
      model.hidden_size=32,64 'model.time_bins=range(3,13)' --trials 30 output=runs/search
"""


def add_train_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet train`."""
    parser.epilog = TRAIN_EXAMPLES
    add_config_arguments(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument("--show", action="store_true", help="print the resolved config and stop")


def add_search_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `cascnet search`."""
    parser.epilog = SEARCH_EXAMPLE
    add_config_arguments(parser)
    parser.add_argument("--trials", type=int, help="the number of trials")


def add_config_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--config", metavar="FILE", help="start from a file, such as a config.yaml")
    add_config_directory_argument(parser)
    parser.add_argument(
        "-cn", "--config-name", metavar="NAME", help="start from NAME.yaml in a config directory"
    )
    parser.add_argument(
        "-cp",
        "--config-path",
        metavar="DIR",
        help="like --config-dir, and start from its config.yaml",
    )


def add_config_directory_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="a directory of your own config groups; may be repeated",
    )
