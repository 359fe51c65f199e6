"""Answers from outside: which of a file's rows are a person's word, on which image, and what they change."""
