"""Every operation. An entry here is all that the server, the command and the library need."""

from scoreline.operations.compare import COMPARE
from scoreline.operations.diagnose import DIAGNOSE
from scoreline.operations.gate import GATE
from scoreline.operations.monitor import MONITOR
from scoreline.operations.operation import AnyOperation
from scoreline.operations.score import SCORE
from scoreline.operations.summaries import MERGE, SUMMARIZE
from scoreline.operations.threshold import THRESHOLD

_ALL: list[AnyOperation] = [SCORE, THRESHOLD, COMPARE, GATE, DIAGNOSE, MONITOR, SUMMARIZE, MERGE]
OPERATIONS = {operation.name: operation for operation in _ALL}
