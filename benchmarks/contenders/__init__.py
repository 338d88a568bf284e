"""One adapter per contender, imported only inside that contender's process.

An adapter is `solve(problem, watch, **settings) -> Weights | None`. It prepares off the clock,
calls `watch.start()`, and returns its last weights, or None if it has none.
"""

from typing import NamedTuple


class Adapter(NamedTuple):
    module: str
    environment: str | None  # None is the harness's own, which has surefit


ADAPTERS = {
    "surefit": Adapter("surefit_estimators", None),
    "skglm": Adapter("skglm_lasso", "current"),
    "celer": Adapter("celer_lasso", "current"),
    "adelie": Adapter("adelie_lasso", "adelie"),
    "scnn": Adapter("scnn_solvers", "current"),
    "clarabel": Adapter("clarabel_cones", "current"),
    "torch": Adapter("torch_optimizers", "current"),
}
