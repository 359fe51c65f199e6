"""Plumbing that knows nothing of active learning: neighbours, blocks, tables, files and progress."""
