"""What runs and projects keep on disk."""
