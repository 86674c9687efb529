"""Models of a fixed-size feature vector per cascade, one per module."""
