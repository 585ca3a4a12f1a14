"""The HTML report, one file that needs no network, and the model card."""

from wardlight.report.explanation import write_explanation_report
from wardlight.report.pages import model_card, write_run_report

__all__ = ["model_card", "write_explanation_report", "write_run_report"]
