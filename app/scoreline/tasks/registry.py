"""Every task. A folder beside this file and an entry here are all that a new task needs."""

from scoreline.schemas.base import TASKS_OF
from scoreline.tasks.binary import Binary
from scoreline.tasks.graded import Graded
from scoreline.tasks.multiclass import Multiclass
from scoreline.tasks.multilabel import Multilabel
from scoreline.tasks.task import AnyTask

_ALL: list[AnyTask] = [Binary(), Multiclass(), Multilabel(), Graded()]
TASKS = {task.name: task for task in _ALL}

for _field in {name for task in _ALL for name in task.request.model_fields}:
    if len(_takers := [task.name for task in _ALL if _field in task.request.model_fields]) < len(_ALL):
        TASKS_OF[_field] = _takers
