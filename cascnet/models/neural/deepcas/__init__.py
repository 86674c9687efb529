"""DeepCas, with its random walks, attention and skip-gram pretraining."""

from cascnet.models.neural.deepcas.model import DeepCas

__all__ = ["DeepCas"]
