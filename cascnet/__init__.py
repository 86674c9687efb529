"""Predict how far a post, hashtag or paper will spread, from the start of its cascade."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cascnet.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from cascnet import models as models
    from cascnet.analysis import plots as plots
    from cascnet.analysis.channels import channels as channels
    from cascnet.analysis.comparison import compare as compare
    from cascnet.analysis.comparison_formats import format_comparison as format_comparison
    from cascnet.analysis.curves import GrowthCurves as GrowthCurves
    from cascnet.analysis.data_report import data_report as data_report
    from cascnet.analysis.feature_ablation import ladder as ladder
    from cascnet.analysis.feature_table import feature_table as feature_table
    from cascnet.analysis.r2_upper_bound import ceiling as ceiling
    from cascnet.analysis.run_report import run_report as run_report
    from cascnet.analysis.summary import inspect as inspect
    from cascnet.batching.batch import Batch as Batch
    from cascnet.batching.batch import compute_masked_mean as compute_masked_mean
    from cascnet.data.cascades import Cascades as Cascades
    from cascnet.data.download import download as download
    from cascnet.data.export import to_frame as to_frame
    from cascnet.data.graphs import from_networkx as from_networkx
    from cascnet.data.graphs import to_networkx as to_networkx
    from cascnet.data.graphs import to_pyg as to_pyg
    from cascnet.data.readers.tweets import read_tweets as read_tweets
    from cascnet.data.reading import read as read
    from cascnet.data.simulation import simulate as simulate
    from cascnet.models.base import Model as Model
    from cascnet.models.factory import create_model as create_model
    from cascnet.models.factory import evaluate as evaluate
    from cascnet.models.factory import load as load
    from cascnet.models.neural._config import FitConfig as FitConfig
    from cascnet.models.neural._embedding import CascadeEncoding as CascadeEncoding
    from cascnet.models.neural._embedding import EmbeddingModel as EmbeddingModel
    from cascnet.models.neural.base import ModelOutput as ModelOutput
    from cascnet.models.neural.base import NeuralModel as NeuralModel
    from cascnet.models.neural.base import TrainingLoss as TrainingLoss
    from cascnet.nn.side_layer import SideInputLayer as SideInputLayer
    from cascnet.optim.config import OptimizerConfig as OptimizerConfig
    from cascnet.optim.config import SchedulerConfig as SchedulerConfig
    from cascnet.orchestration.run import Run as Run
    from cascnet.orchestration.run import train as train
    from cascnet.orchestration.search import search as search
    from cascnet.orchestration.sweeps import sweep as sweep
    from cascnet.tasks.forecast import Forecast as Forecast
    from cascnet.tasks.observed import Examples as Examples
    from cascnet.tasks.observed import Observed as Observed
    from cascnet.tasks.splits import DataSplits as DataSplits
    from cascnet.tasks.splits import SplitConfig as SplitConfig
    from cascnet.tasks.task import Task as Task
    from cascnet.training.callbacks import BestWeightsCallback as BestWeightsCallback
    from cascnet.training.callbacks import create_callbacks as create_callbacks
    from cascnet.training.datamodule import CascadeDataModule as CascadeDataModule
    from cascnet.utils.errors import CascnetError as CascnetError

# Public names are imported on first use, because torch and Lightning take seconds to load.
_SUBPACKAGES = {"models": "models", "plots": "analysis.plots"}
_MODULES_BY_NAME = {
    "Batch": "batching.batch",
    "BestWeightsCallback": "training.callbacks",
    "CascadeDataModule": "training.datamodule",
    "Cascades": "data.cascades",
    "CascnetError": "utils.errors",
    "DataSplits": "tasks.splits",
    "Examples": "tasks.observed",
    "FitConfig": "models.neural._config",
    "Forecast": "tasks.forecast",
    "GrowthCurves": "analysis.curves",
    "Model": "models.base",
    "CascadeEncoding": "models.neural._embedding",
    "EmbeddingModel": "models.neural._embedding",
    "compute_masked_mean": "batching.batch",
    "ModelOutput": "models.neural.base",
    "NeuralModel": "models.neural.base",
    "Observed": "tasks.observed",
    "OptimizerConfig": "optim.config",
    "Run": "orchestration.run",
    "SchedulerConfig": "optim.config",
    "SideInputLayer": "nn.side_layer",
    "SplitConfig": "tasks.splits",
    "Task": "tasks.task",
    "TrainingLoss": "models.neural.base",
    "ceiling": "analysis.r2_upper_bound",
    "channels": "analysis.channels",
    "compare": "analysis.comparison",
    "create_callbacks": "training.callbacks",
    "create_model": "models.factory",
    "data_report": "analysis.data_report",
    "download": "data.download",
    "evaluate": "models.factory",
    "feature_table": "analysis.feature_table",
    "format_comparison": "analysis.comparison_formats",
    "from_networkx": "data.graphs",
    "inspect": "analysis.summary",
    "ladder": "analysis.feature_ablation",
    "load": "models.factory",
    "read": "data.reading",
    "read_tweets": "data.readers.tweets",
    "run_report": "analysis.run_report",
    "search": "orchestration.search",
    "simulate": "data.simulation",
    "sweep": "orchestration.sweeps",
    "to_frame": "data.export",
    "to_networkx": "data.graphs",
    "to_pyg": "data.graphs",
    "train": "orchestration.run",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"cascnet.{_SUBPACKAGES[name]}")
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'cascnet' has no attribute {name!r}")
    return getattr(import_module(f"cascnet.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
