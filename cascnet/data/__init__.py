"""The columnar store of cascades, with its readers and simulator."""
