"""Learners turn the answers so far into a model. Each is an objective on the one training loop."""
