"""The prediction targets. Each type defines its labels, its metrics and its output table."""

from cascnet.tasks.targets.base import Evaluation, PredictionInputs, Target
from cascnet.tasks.targets.classes import ClassTarget
from cascnet.tasks.targets.communities import CommunityTarget
from cascnet.tasks.targets.growth import GrowthTarget
from cascnet.tasks.targets.users import AdopterTarget, NextUserTarget

# The type that each value of `task.target` selects.
TARGET_CLASSES: dict[str, type[Target]] = {
    "growth": GrowthTarget,
    "double": ClassTarget,
    "size": ClassTarget,
    "top": ClassTarget,
    "classes": ClassTarget,
    "next_user": NextUserTarget,
    "adopters": AdopterTarget,
    "community_growth": CommunityTarget,
}

__all__ = [
    "TARGET_CLASSES",
    "AdopterTarget",
    "ClassTarget",
    "CommunityTarget",
    "Evaluation",
    "GrowthTarget",
    "NextUserTarget",
    "PredictionInputs",
    "Target",
]
