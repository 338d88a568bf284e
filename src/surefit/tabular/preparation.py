"""What stands between the raw table and one member."""

from dataclasses import dataclass

from numpy.typing import NDArray

from surefit.tabular.encoder import Encoder
from surefit.tabular.targets import Target


@dataclass(frozen=True, eq=False)
class Preparation:
    """A member's encoder and target, and a flag for each training row that it was fitted on.

    Its outputs count in the model's with the factor `share * temperature`. The shares sum to 1.
    """

    encoder: Encoder
    target: Target
    fitted_on: NDArray
    style: str = "plain"
    share: float = 1.0
    temperature: float = 1.0
