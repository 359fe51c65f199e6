"""What runs and projects keep on disk, and the cache."""
