"""Cox's proportional hazards model (1972): log hazard ratio = weight . channels.

It is fitted by the partial likelihood, with Efron's rule for ties, and by default no penalty.
"""

from typing import Any

from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from zoo.logistic import Logistic


class Cox(Logistic):
    cross_validated_below = 50_000
    """It is quick, and its readers expect it to be fitted on all the training cases."""

    def __init__(
        self,
        schema: Schema,
        penalty: float = 0.0,
        max_rows: int | None = None,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        if schema.task.target_type != "survival":
            raise InputError(
                "model=cox needs a survival time: set data.target_time, or for ICU stays "
                "data.target_type=survival. Choose another model if there is none."
            )
        super().__init__(schema, penalty, max_rows, encoder)
