"""Hyperparameter search on the validation split, with Optuna."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pytorch_lightning import Callback
from pytorch_lightning.callbacks import ModelCheckpoint

from cascnet.data.cascades import Cascades
from cascnet.inference.evaluation import evaluate_examples
from cascnet.models.neural.base import NeuralModel
from cascnet.models.registry import get_model_class
from cascnet.orchestration.prepared_run import PreparedRun
from cascnet.orchestration.run import Run, execute_run, prepare_run
from cascnet.orchestration.search_space import check_search_space, suggest_value
from cascnet.training.config import RunConfig, apply_overrides, build_config
from cascnet.training.datamodule import CascadeDataModule
from cascnet.training.fitting import fit_model
from cascnet.training.side_inputs import check_side_inputs_read
from cascnet.utils.config import PositiveInt, parse_option_values
from cascnet.utils.errors import CascnetError
from cascnet.utils.files import write_json
from cascnet.utils.logging import log, suppress_info_logs

DEFAULT_TRIAL_COUNT = 20
TRIALS_FILE = "trials.json"
TRIALS_DIRECTORY = "trials"


class TrialResult(TypedDict):
    """An entry of `trials.json`. A failed trial has only `settings` and `error`.

    Attributes:
        settings: The sampled values by config key.
        metric: The name of the selection metric.
        score: Its value on the validation split.
        loss: The value to minimize, which is `-score` if the metric is maximized.
        error: The error message.
    """

    settings: dict[str, Any]
    metric: NotRequired[str]
    score: NotRequired[float]
    loss: NotRequired[float]
    error: NotRequired[str]


def search(
    cascades: Any,
    space: Mapping[str, Any],
    trials: PositiveInt = DEFAULT_TRIAL_COUNT,
    output: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Run:
    """Search `space` for the best validation score, and return the run of the best settings.

    Only that run is evaluated on the test split, and only it is logged. Each trial runs its own
    copy of the callbacks. A trial's `ModelCheckpoint` writes under `trials/` in `output`, and is
    omitted without `output`.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        space: For each config key, a list or `range` of choices, `(low, high)`, or
            `(low, high, "log")`. The keys belong to `model`, `fit`, `optimizer`, `scheduler` and
            `trainer`. A trial fails if its values cannot be combined.
        trials: The number of trials.
        output: The directory for `trials.json` and the best run. The trials that it already
            stores are not repeated.
        **settings: The other arguments of `cascnet.train`.
    """
    output_directory = None if output is None else Path(output)
    base_config = build_config(**settings)
    cascades = CascadeDataModule(cascades).cascades
    return execute_search(base_config, cascades, space, trials, output_directory)


def execute_search(
    base_config: dict[str, Any],
    cascades: Cascades,
    space: Mapping[str, Any],
    trial_count: int,
    output_directory: Path | None,
) -> Run:
    """Run `search` on a nested config, to which each trial applies its sampled values."""
    import optuna

    parse_option_values(search, {"trials": trial_count}, "")
    configs = [RunConfig.from_dict(base_config), *check_search_space(base_config, space)]
    check_side_inputs_read((config.build_untrained_model() for config in configs), cascades)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=base_config.get("seed", 0)))
    runner = _TrialRunner(base_config, cascades, output_directory and output_directory.expanduser())
    results = []
    for trial_number in range(1, trial_count + 1):
        trial = study.ask()
        overrides = {key: suggest_value(trial, key, values) for key, values in space.items()}
        result = runner.run_trial(overrides)
        results.append(result)
        study.tell(trial, result.get("loss", math.nan))
        summary = result.get("error") or f"val {result['metric']} {result['score']:.4f}"
        log.info("Trial %d of %d, %s: %s", trial_number, trial_count, overrides, summary)

    scored_results = [result for result in results if "loss" in result]
    if not scored_results:
        raise CascnetError(f"Every trial failed. The last error was: {results[-1]['error']}")
    best_overrides = min(scored_results, key=lambda result: result["loss"])["settings"]
    log.info("Best on validation: %s", best_overrides)
    best_config = RunConfig.from_dict(apply_overrides(base_config, best_overrides))
    return execute_run(
        *prepare_run(best_config, cascades, output_directory and output_directory / "{run}")
    )


class _TrialRunner:
    """Runs the trials of one search, and stores their results by run identity."""

    def __init__(
        self, base_config: dict[str, Any], cascades: Cascades, output_directory: Path | None
    ) -> None:
        self._base_config = base_config
        self._cascades = cascades
        self._output_directory = output_directory
        self._results = _read_trials(output_directory / TRIALS_FILE) if output_directory else {}

    def run_trial(self, overrides: dict[str, Any]) -> TrialResult:
        """Return the result for `overrides`, fitting a model unless an equal trial is stored."""
        try:
            config = RunConfig.from_dict(apply_overrides(self._base_config, overrides))
        except CascnetError as error:  # Values that are valid separately can exclude each other.
            return TrialResult(settings=overrides, error=str(error))
        with suppress_info_logs():
            run = PreparedRun.from_config(config, self._cascades)
            if run.identity not in self._results:
                self._results[run.identity] = self._score_run(run, overrides)
        if self._output_directory is not None:
            write_json(self._output_directory / TRIALS_FILE, self._results)
        return self._results[run.identity]

    def _score_run(self, run: PreparedRun, overrides: dict[str, Any]) -> TrialResult:
        callbacks = self._create_callbacks(run)
        try:
            model = fit_model(run.config, run.datamodule, callbacks).model
            metrics = evaluate_examples(model, run.data.splits.val).metrics
        except CascnetError as error:
            return TrialResult(settings=overrides, error=str(error))
        target = run.config.task.prediction_target
        metric = target.selection_metric
        score = metrics[metric]
        loss = -score if metric in target.maximized_metrics else score
        return TrialResult(settings=overrides, metric=metric, score=score, loss=loss)

    def _create_callbacks(self, run: PreparedRun) -> list[Callback]:
        """Return the callbacks of a trial. A configured `dirpath` is reserved for the best run."""
        if not issubclass(get_model_class(run.config.model), NeuralModel):
            return []
        if self._output_directory is None:
            callbacks = run.config.callbacks.create_callbacks(None)
            return [callback for callback in callbacks if not isinstance(callback, ModelCheckpoint)]
        trial_directory = self._output_directory.absolute() / TRIALS_DIRECTORY / run.identity[:8]
        callbacks = run.config.callbacks.create_callbacks(trial_directory)
        for callback in callbacks:
            if isinstance(callback, ModelCheckpoint):
                callback.dirpath = str(trial_directory / "checkpoints")
        return callbacks


def _read_trials(path: Path) -> dict[str, TrialResult]:
    """Return the results that an earlier search stored in `path`, by run identity."""
    if not path.exists():
        return {}
    try:
        results = json.loads(path.read_bytes())
    except ValueError:
        results = None
    if not isinstance(results, dict) or not all(
        isinstance(result, dict) and "settings" in result for result in results.values()
    ):
        raise CascnetError(f"{path} was not written by a search. Choose another `output`.")
    return results
