"""Feature arrays computed from the observed events of cascades."""
