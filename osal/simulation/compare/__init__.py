"""Comparisons: a grid of runs on shared splits and seeds."""
