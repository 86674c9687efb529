"""Groups of named features, one per module, registered in `cascnet.features.table`."""
