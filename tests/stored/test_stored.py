"""Model folders that a release wrote, trained on simulated data, still predict what they did."""

from pathlib import Path

import pandas as pd
import pytest

import wardlight

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "folder", sorted(HERE.glob("v*/*/")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_model_predicts_as_it_did(folder):
    model = wardlight.load(folder)
    found = model.predict(next(HERE.glob(f"{model.settings.experiment}.*")))
    expected = pd.read_csv(
        folder / "expected.csv", dtype={"id": str, "prediction": str, "event": "Int64"}
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
