"""What `help()` and an editor show for each public function."""

import ast
import doctest
import inspect

import pytest

import scoreline
from tests.helpers import ROOT

FUNCTIONS = [name for name in scoreline.__all__ if inspect.isfunction(getattr(scoreline, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_help_has_parameters_a_result_and_an_example_that_runs(name):
    text = inspect.getdoc(getattr(scoreline, name))
    assert "\nArgs:\n" in text
    assert "\nReturns:\n" in text
    example = doctest.DocTestParser().get_doctest(text, {"scoreline": scoreline}, name, None, 0)
    assert any(step.want for step in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_editors_see_the_same_help_up_to_the_other_parameters():
    stub = ast.parse((ROOT / "app/scoreline/library/signatures.pyi").read_text())
    functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    shown = {node.name: text for node in functions if (text := ast.get_docstring(node))}
    assert shown == {
        name: getattr(scoreline, name).__doc__.partition("\n\nOther Parameters:")[0]
        for name in FUNCTIONS
        if name != "scorer"
    }
