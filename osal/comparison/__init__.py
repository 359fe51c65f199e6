"""Comparing strategies: a grid of runs, paired statistics, and a report."""
