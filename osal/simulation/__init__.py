"""Simulated runs, in which held-back labels are the oracle."""
