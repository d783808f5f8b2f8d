"""A run's results for CI servers, as JUnit's XML, and for people, as one page that needs no other file."""

from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jinja2 import Environment, StrictUndefined

from stewardry.records import statistics
from stewardry.records.values import visible
from stewardry_evals.reports.results import Results


def as_json(results: Results) -> str:
    return results.model_dump_json(indent=2) + "\n"


def junit(results: Results) -> str:
    """The results as JUnit's XML, with one test for each trial, and a last one for the thresholds."""
    trials, repeated = results.trials, len(results.pass_k) > 1
    errors = sum(trial.error is not None for trial in trials)
    failures = sum(not trial.passed for trial in trials) - errors + (not results.passed)
    counts = {"tests": str(len(trials) + 1), "failures": str(failures), "errors": str(errors)}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=results.set, timestamp=f"{results.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    for name in ("set_digest", "agent", "version", "model", "scripted"):
        SubElement(properties, "property", name=name, value=str(getattr(results, name)))
    for trial in trials:
        name = f"{trial.case} [{trial.number}]" if repeated else trial.case
        case = SubElement(suite, "testcase", classname=results.agent, name=name, time=str(trial.seconds))
        if not trial.passed:
            fault = SubElement(case, "error" if trial.error else "failure", message=trial.faults[0])
            fault.text = "\n".join([*trial.faults, "", *trial.story])
    verdict = SubElement(suite, "testcase", classname=results.agent, name="thresholds", time="0")
    if not results.passed:
        SubElement(verdict, "failure", message=" ".join(results.shortfalls))
    indent(root)
    return visible(tostring(root, encoding="utf-8", xml_declaration=True).decode()) + "\n"


def page(results: Results) -> str:
    template = (files("stewardry_evals.reports") / "report.html").read_text("utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    runs = [results, *([results.against.baseline] if results.against else [])]
    rows = [statistics.row(figures) for figures in results.all_figures]
    return visible(
        environment.from_string(template).render(r=results, runs=runs, headings=statistics.HEADINGS, rows=rows)
    )
