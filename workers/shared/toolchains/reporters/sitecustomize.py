"""Makes every unittest run in the sandbox write JUnit XML, whatever command started it."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# pytest expands this in its report's name, so that two runs in one command keep both reports.
os.environ["ROOST_PID"] = str(os.getpid())


def write_report(result: Any) -> None:
    from xml.etree import ElementTree

    suite = ElementTree.Element("testsuite")
    cases: dict[str, ElementTree.Element] = {}

    def case(test: Any) -> ElementTree.Element:
        name = getattr(test, "test_case", test).id()  # A failed subtest counts against its test.
        if name not in cases:
            group, _, method = name.rpartition(".")
            cases[name] = ElementTree.SubElement(suite, "testcase", classname=group, name=method)
        return cases[name]

    for test in result.__dict__.get("roost_finished", []):
        case(test)
    for test, reason in result.skipped + [(test, "") for test, _ in result.expectedFailures]:
        ElementTree.SubElement(case(test), "skipped", message=str(reason))
    for test, said in result.failures + result.errors + [(test, "") for test in result.unexpectedSuccesses]:
        ElementTree.SubElement(case(test), "failure").text = said
    path = os.path.join(os.environ["ROOST_REPORTS"], f"unittest-{os.getpid()}-{id(result)}.xml")
    ElementTree.ElementTree(suite).write(path, encoding="utf-8")


def record_results(result_class: Any) -> None:
    stop_test, stop_run = result_class.stopTest, result_class.stopTestRun

    def recording_stop_test(result: Any, test: Any) -> None:
        result.__dict__.setdefault("roost_finished", []).append(test)
        stop_test(result, test)

    def reporting_stop_run(result: Any) -> None:
        # An interrupted run must not list the test that it was in as passed.
        if sys.exc_info()[0] is None and "ROOST_REPORTS" in os.environ:
            write_report(result)
        stop_run(result)

    result_class.stopTest, result_class.stopTestRun = recording_stop_test, reporting_stop_run


class WhenImported:
    """Waits for unittest, so that programs that never use it do not load it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "unittest.result" else None
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_record(module: Any) -> None:
                load(module)
                record_results(module.TestResult)

            loader.exec_module = load_and_record
        return spec


sys.meta_path.insert(0, WhenImported())
