"""The advice on a field of another task."""

from scoreline.operations.score import SCORE
from tests.helpers import refused


def test_every_field_of_only_some_tasks_is_refused_with_their_names():
    fields = {task: schemas.request.model_fields.keys() for task, schemas in SCORE.schemas.items()}
    for task, own in fields.items():
        for name in set().union(*fields.values()) - own:
            others = " or ".join(other for other in fields if name in fields[other])
            assert refused(f"/v1/{task}", {name: 1})["msg"].endswith(f"an option of the task {others}.")
