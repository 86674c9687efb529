"""The PyG graph of one cascade. Importing this module imports PyG."""

from typing import Any, override

from torch_geometric.data import Data


class CascadeData(Data):
    """A `Data` whose features are concatenated unchanged, even if their names contain "index"."""

    @override
    def __inc__(self, key: str, value: Any, *arguments: Any, **options: Any) -> Any:
        return self.num_nodes if key == "edge_index" else 0

    @override
    def __cat_dim__(self, key: str, value: Any, *arguments: Any, **options: Any) -> Any:
        return 1 if key == "edge_index" else 0
