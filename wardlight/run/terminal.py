"""What a run prints."""

from rich.console import Console
from rich.table import Table

from datamodules.core.cohort import Cohort
from explain.methods.catalogue import title_of
from wardlight.report.wording import (
    VERDICTS,
    caveats,
    in_words,
    interval,
    score_title,
)
from wardlight.run.folder import Run


def say(text: str) -> None:
    print(text, flush=True)


def describe_cohort(cohort: Cohort, run: Run) -> None:
    task, kind = cohort.layout.task, "simulated " * cohort.simulated
    say(f"{len(cohort)} {kind}{task.cases}. Outcome, {task.outcome}: {in_words([cohort])}.")
    for name, how in cohort.audit.items():
        say(f"  {name:<{max(map(len, cohort.audit))}}  {how}")
    for note in cohort.notes:
        say(note)
    if cohort.exclusions:
        say(f"Left out: {sum(cohort.exclusions.values())} cases, files or values. See the report.")
    say(f"Run folder: {run.folder}")


def show_results(run: Run) -> None:
    metrics = run.metrics
    if "validation" in metrics:
        say(metrics["validation"]["text"])
    kind = "Simulated test patients" if metrics["cohort"]["simulated"] else "Test patients"
    table = Table("Score", "Value (95% interval)", title=f"{kind}, {metrics['scored']}")
    for name, found in metrics["test"].items():
        table.add_row(score_title(name), interval(found))
    Console(highlight=False).print(table)
    for found in metrics.get("pretrained", {}).get("compared", {}).values():
        say(f"{found['title']}: {score_title(found['score'])} {interval(found)}.")
    if "selection" in metrics:
        kept = sorted(metrics["selection"].items(), key=lambda pair: -pair[1])
        say("Kept, in this share of folds: " + ", ".join(f"{n} {s:.0%}" for n, s in kept if s))
    for method, checks in metrics["checks"].items():
        say(f"{title_of(method)}: {VERDICTS[checks['beats_random']]}.")
    for caveat in caveats(metrics):
        say(caveat)
    say(f"Report: {run.report}")
