"""Analysis of data sets and runs: summaries, predictability, comparisons, plots and reports."""
