"""The best dual point whose price has been bounded over all atoms."""

import numpy as np

from surefit.certificates import Scope, Status
from surefit.certificates.dual import dual_value, shrinkage
from surefit.certificates.problem import Problem
from surefit.networks import Network
from surefit.search.fit import Fit


class GlobalEvidence:
    """`value` is the lower bound that it gives. The solvers' own dual points come and go."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._dual = problem, np.zeros((problem.rows.n_rows, 1))
        self._price, self.value = 0.0, -np.inf

    def offer(self, price: float) -> bool:
        """Consider the point in `state["dual"]`, which has at most this price."""
        value = dual_value(self._problem, shrinkage(self._problem.alpha, price))
        if better := value > self.value:
            self._dual = self._problem.rows.gather(lambda block: block.state["dual"])
            self._price, self.value = price, value
        return better

    def for_network(self, network: Network, limit: Status | None) -> Fit:
        self._problem.rows.assign("dual", self._dual)
        return Fit(network, Scope.GLOBAL, limit, proved_price=self._price)
