"""A document's cases as JUnit XML, which build servers show as tests."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scoreline.errors import printable
from scoreline.render.document import Case, Document
from scoreline.render.formats import Format


def write(document: Document) -> bytes:
    suites: dict[str, list[Case]] = {}
    for case in document.cases:
        suites.setdefault(case.suite, []).append(case)
    root = Element("testsuites", _totals(document.title, document.cases))
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", _totals(name, cases))
        for case in cases:
            test = SubElement(suite, "testcase", classname=printable(name), name=printable(case.name))
            message = printable(case.message)
            if case.verdict == "pass":
                SubElement(test, "system-out").text = message
            else:
                # An inconclusive check is a failure too: build servers show a skipped test as green.
                SubElement(test, "failure", type=case.verdict, message=message).text = message
        if document.warnings:
            SubElement(suite, "system-err").text = "\n".join(map(printable, document.warnings))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    failures = sum(case.verdict != "pass" for case in cases)
    counts = {"tests": len(cases), "failures": failures, "errors": 0, "skipped": 0}
    return {"name": printable(name)} | {key: str(count) for key, count in counts.items()}


JUNIT = Format("junit", "application/xml", (".xml",), write, reads="cases")
