"""Learners train the classifier. Subclass `Learner`, and read the `Task`."""

from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.model import Model

__all__ = ["Learner", "Model", "Task", "Trainer"]
