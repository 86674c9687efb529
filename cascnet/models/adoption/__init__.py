"""Models that predict which users adopt a cascade."""
