"""Runs, sweeps and searches, and the launchers that execute their jobs."""
