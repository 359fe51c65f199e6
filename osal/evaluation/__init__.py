"""Metrics, calibration and the SC-OOD benchmark."""
