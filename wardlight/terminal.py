"""What a run prints."""

from rich.console import Console
from rich.table import Table

from datamodules.cohort import Cohort
from explain.catalogue import METHODS
from wardlight.report.wording import SCORES, VERDICTS, caveats, interval
from wardlight.runs import Run


def say(text: str) -> None:
    print(text, flush=True)


def describe_cohort(cohort: Cohort, run: Run) -> None:
    kind = "simulated stays" if cohort.simulated else "stays"
    say(
        f"{len(cohort)} {kind}, {len(cohort.series)} hours; "
        f"{cohort.outcomes().sum()} with {cohort.layout.task.outcome}."
    )
    say(f"Run folder: {run.folder}")


def show_results(run: Run) -> None:
    metrics = run.metrics
    kind = "Simulated test patients" if metrics["cohort"]["simulated"] else "Test patients"
    table = Table("Score", "Value (95% interval)", title=f"{kind}, {metrics['scored']}")
    for name, found in metrics["test"].items():
        table.add_row(SCORES[name], interval(found))
    Console(highlight=False).print(table)
    for method, checks in metrics["checks"].items():
        say(f"{METHODS[method].title}: {VERDICTS[checks['beats_random']]}.")
    for caveat in caveats(metrics):
        say(caveat)
    say(f"Report: {run.report}")
