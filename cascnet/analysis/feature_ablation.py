"""An ablation of content, user and past-success features (Martin et al., WWW 2016)."""

from typing import TYPE_CHECKING, Any

from cascnet.data.reading import as_cascades
from cascnet.features.table import FeatureOptions
from cascnet.inference.evaluation import evaluate_examples
from cascnet.models import registry
from cascnet.models.factory import create_model
from cascnet.models.tabular.base import FeatureModel
from cascnet.tasks.splits import SplitConfig
from cascnet.tasks.targets import GrowthTarget
from cascnet.tasks.task import Task
from cascnet.training.datamodule import CascadeDataModule
from cascnet.utils.errors import CascnetError, create_unknown_name_error
from cascnet.utils.logging import track_progress

if TYPE_CHECKING:
    import polars

FEATURE_SETS = {
    "content": ("content",),
    "user": ("user",),
    "past success": ("history",),
    "user, past success": ("user", "history"),
    "content, user, past success": ("content", "user", "history"),
}
METRIC_NAMES = ("r2", "r2_size", "msle", "n")


def ladder(
    cascades: Any,
    model: str = "random_forest",
    split: str | None = SplitConfig.method,
    purge: bool = True,
    **task_options: Any,
) -> "polars.DataFrame":
    """Fit and test one model for each set of feature groups that the data supports.

    Args:
        cascades: `Cascades`, or a path or frame for `cascnet.read`.
        model: The name of a feature-based model.
        split: The `method` of `SplitConfig`.
        purge: The `purge` option of `SplitConfig`.
        task_options: The fields of `Task`. Here, `observe` defaults to 0.

    Returns:
        One row of test scores per feature set. `r2` is the R² of log2(1 + growth), and `r2_size`
        is the R² of the final size.
    """
    import polars

    feature_model_names = [
        name
        for name in registry.list_model_names()
        if issubclass(registry.get_model_class(name), FeatureModel)
    ]
    if model not in feature_model_names:
        raise create_unknown_name_error("feature-based model", model, feature_model_names)

    cascades = as_cascades(cascades)
    task = Task.from_dict({"observe": 0} | task_options)
    if not isinstance(task.prediction_target, GrowthTarget):
        raise CascnetError(
            f"ladder reports R², which requires target='growth'; got target={task.target!r}."
        )
    available_groups = set(FeatureOptions().resolve_groups(cascades, task.observe))
    feature_sets = {
        name: groups for name, groups in FEATURE_SETS.items() if available_groups.issuperset(groups)
    }
    if not feature_sets:
        raise CascnetError(
            "ladder requires users with absolute timestamps, follower counts, or item columns, and "
            "the data has none of these."
        )

    datamodule = CascadeDataModule(
        cascades, task, {"method": split, "purge": purge}, allow_unread_inputs=True
    )
    test = datamodule.get_training_data().splits.test
    rows = []
    with track_progress("Fitting", len(feature_sets)) as advance:
        for name, groups in feature_sets.items():
            estimator = create_model(model, groups=groups)
            estimator.seed = 0
            scores = evaluate_examples(estimator.initialize(datamodule), test).metrics
            rows.append({"features": name} | {metric: scores[metric] for metric in METRIC_NAMES})
            advance()
    return polars.DataFrame(rows)
