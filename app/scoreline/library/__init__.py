"""The Python interface: `import scoreline`."""

from scoreline.errors import InputError
from scoreline.library.answer import Answer
from scoreline.library.functions import FUNCTIONS
from scoreline.library.scorer import scorer

EXPORTS: dict[str, object] = {"Answer": Answer, "InputError": InputError, "scorer": scorer, **FUNCTIONS}
