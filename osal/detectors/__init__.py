"""Detectors score how known an image looks. A higher score always means more likely known."""
