"""Detectors score images, and a higher score means more likely known. Subclass `Detector` or `Direct`."""

from osal.detectors.base import Detector, Direct
from osal.models.activations import Activations

__all__ = ["Activations", "Detector", "Direct"]
