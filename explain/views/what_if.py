"""The model's response to setting an organ right. It is not the effect of a treatment."""

from dataclasses import replace

import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError, suggest
from zoo.core.model import Model
from zoo.sofa_concept import SofaConcept


@torch.no_grad()
def what_if(model: Model, batch: Batch, organ: str, sofa: float | None = None) -> Tensor:
    """[case, hour] the risk with the organ's variables at their reference, or its forecast set."""
    concepts = {c.name: (k, c) for k, c in enumerate(model.task.concepts) if c.assessable}
    if organ not in concepts:
        raise InputError(f"The model knows no organ '{organ}'. {suggest(organ, concepts)}")
    if sofa is None:
        own = torch.tensor([f.organ == organ for f in model.schema.series], device=model.device)
        series = torch.where(own, model.encoder.baselines(batch)[-1].series, batch.series)
        return model(replace(batch, series=series)).probabilities[..., 1]
    output, (position, concept) = model(batch), concepts[organ]
    if not isinstance(model, SofaConcept):
        raise InputError(
            f"The risk of model={model.name} does not follow from its forecasts. Drop sofa."
        )
    if not 0 <= sofa <= concept.maximum:
        raise InputError(
            f"A SOFA score lies between 0 and {concept.maximum:g}, and {sofa} does not."
        )
    assert output.relevance is not None and output.concepts is not None
    change = output.relevance[..., position] * (sofa - output.concepts[..., position])
    return model.risk_with(output, change)
