"""Strategies choose what to label. Subclass `Strategy`, and read the `View`."""

from osal.strategies.base import Strategy
from osal.strategies.batches import highest, spread, topped_up
from osal.strategies.view import View

__all__ = ["Strategy", "View", "highest", "spread", "topped_up"]
