"""The table behind the advice on unknown fields."""

from scoreline.operations.score import SCORE
from scoreline.schemas.base import TASKS_OF


def test_every_field_of_only_some_tasks_is_listed_with_them():
    tasks_of = {}
    for task, schemas in SCORE.schemas.items():
        for name in schemas.request.model_fields:
            tasks_of[name] = (*tasks_of.get(name, ()), task)
    assert {name: tasks for name, tasks in tasks_of.items() if len(tasks) < len(SCORE.schemas)} == TASKS_OF
