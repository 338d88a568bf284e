"""Non-convex networks trained by gradient methods: what the convex programs are compared with."""

from surefit.experiments.baselines.dense import DenseModel
from surefit.experiments.baselines.parallel import ParallelModel
from surefit.experiments.baselines.task import Task
from surefit.experiments.baselines.training import Run, train, train_lbfgs

__all__ = ["DenseModel", "ParallelModel", "Run", "Task", "train", "train_lbfgs"]
