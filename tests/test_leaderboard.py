import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.leaderboard import leaderboard
from tests.helpers import write_physionet2012
from wardlight import InputError, Run


def test_the_leaderboard_scores_each_model_and_trains_none_twice(tmp_path):
    write_physionet2012(tmp_path / "physionet2012", stays=90)
    given = tmp_path, tmp_path / "runs", ["physionet2012", "tree", "logistic", "cox"]
    text, run = leaderboard(*given), Run(tmp_path / "runs/physionet2012/logistic")
    rows = run.predictions.groupby("id").last()
    auroc = roc_auc_score(rows["label"] == "death", rows["p_death"])
    assert f"| `logistic` | {auroc:.3f}" in text
    assert "`cox` is left out: model=cox needs a survival time." in text

    written = run.report.stat().st_mtime_ns
    assert leaderboard(*given) == text
    assert run.report.stat().st_mtime_ns == written

    config = run.folder / "config.yaml"
    config.write_text(config.read_text().replace("\nseed: 0", "\nseed: 1"))
    with pytest.raises(InputError, match="has other settings"):
        leaderboard(*given)
