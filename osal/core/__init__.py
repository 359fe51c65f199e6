"""The library under runs and projects: `ActiveLearner` picks and learns, and `OpenSetClassifier` decides.

It lives in memory, and knows no database and no terminal.
"""
