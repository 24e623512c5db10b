"""The help of each Python function. Its parameters are described by the fields of its request."""

from collections.abc import Iterable, Mapping
from textwrap import dedent, fill, indent
from typing import NamedTuple

from scoreline.operations.operation import AnyOperation


class Guide(NamedTuple):
    # The keywords that a new user needs first, separated by spaces.
    main: str
    returns: str
    # A doctest, which needs only `import scoreline`.
    example: str


_GUIDES = {
    "score": Guide(
        "y_true y_pred y_score pos_label threshold groups metrics",
        "A report. `metrics` has the values, `intervals` their confidence limits, and `undefined` the reason "
        "for each value that is None. It also has `confusion_matrix`, `curve`, `slices` and `warnings`.",
        """
        >>> report = scoreline.score(y_true=[1, 0, 1, 1, 0], y_score=[0.9, 0.2, 0.4, 0.7, 0.6])
        >>> report["metrics"]["accuracy"], report["confusion_matrix"]["matrix"]
        (0.6, [[1, 1], [1, 2]])
        """,
    ),
    "threshold": Guide(
        "y_true y_score pos_label objective constraints assurance cost_fp cost_fn",
        "The `threshold`, and the `report` at it. If no threshold meets the constraints, `feasible` is False "
        "and both are None. A multilabel answer has `thresholds`, one for each label.",
        """
        >>> rows = {"y_true": [1, 0, 1, 1, 0], "y_score": [0.9, 0.2, 0.4, 0.7, 0.6]}
        >>> miss_none = [{"metric": "recall", "min": 1}]
        >>> scoreline.threshold(**rows, objective="precision", constraints=miss_none)["threshold"]
        0.4
        """,
    ),
    "compare": Guide(
        "y_true models metrics at groups",
        "`pairs` has the difference, its interval and a `verdict` for each two models and each metric. "
        "`changes` has the rows and slices that got worse, and `models` each model's report.",
        """
        >>> rows = {"y_true": [1, 1, 0], "count": [70, 30, 100]}
        >>> models = [{"name": "new", "y_pred": [1, 1, 0]}, {"name": "old", "y_pred": [1, 0, 0]}]
        >>> pair = scoreline.compare(**rows, models=models)["pairs"][0]
        >>> pair["a"], pair["metric"], pair["verdict"]
        ('new', 'accuracy', 'a_better')
        """,
    ),
    "gate": Guide(
        "y_true candidate incumbent checks groups",
        'The `verdict`, which is "pass", "fail" or "inconclusive", and the result of each of the `checks`. '
        "A gate that does not pass raises no exception, so read the verdict.",
        """
        >>> rows = {"y_true": [1, 1, 0], "count": [95, 5, 100]}
        >>> checks = [{"metric": "recall", "min": 0.8}]
        >>> scoreline.gate(**rows, candidate={"y_pred": [1, 0, 0]}, checks=checks)["verdict"]
        'pass'
        """,
    ),
    "diagnose": Guide(
        "y_true y_pred y_score groups features id",
        "The lists `weak_slices`, `gaps`, `confusions` and `mistakes`, and the `report`. Each entry of a "
        "list has a `message` that says it in a sentence.",
        """
        >>> rows = {"y_true": [1, 1, 1], "y_pred": [1, 1, 0], "count": [100, 60, 40]}
        >>> found = scoreline.diagnose(**rows, groups={"site": ["north", "south", "south"]})
        >>> found["weak_slices"][0]["where"]
        [{'by': 'site', 'value': 'south'}]
        """,
    ),
    "monitor": Guide(
        "y_true y_pred y_score time period metrics checks reference",
        'The `verdict`, which is "steady", "alarm" or "too_early". `alarms` says what got worse and since '
        "when, and `periods` has the values of each period.",
        """
        >>> days = [f"2026-03-{day:02}" for day in range(1, 15)]
        >>> caught, missed = [95] * 10 + [60] * 4, [5] * 10 + [40] * 4
        >>> rows = {"y_true": [1] * 28, "y_pred": [1] * 14 + [0] * 14, "count": caught + missed}
        >>> answer = scoreline.monitor(**rows, time=days * 2, metrics=["recall"], reference=7)
        >>> answer["verdict"], answer["alarms"][0]["since"]
        ('alarm', '2026-03-11')
        """,
    ),
    "summarize": Guide(
        "y_true y_pred y_score pos_label threshold groups",
        "A summary, which holds the batch's counts in a bounded space. Store it as JSON, and pass it to "
        "`merge` with the summaries of other batches.",
        """
        >>> summary = scoreline.summarize(y_true=[1, 0, 1], y_score=[0.9, 0.2, 0.4])
        >>> summary["total"]["n"]
        3
        """,
    ),
    "merge": Guide(
        "summaries metrics",
        "The `report` on all the rows, and a `summary` that can be merged again. Counts are exact, and the "
        "AUC is within `roc_auc_error_bound` of the exact one.",
        """
        >>> monday = scoreline.summarize(y_true=[1, 0, 1], y_pred=[1, 0, 0])
        >>> tuesday = scoreline.summarize(y_true=[1, 0], y_pred=[1, 0])
        >>> scoreline.merge([monday, tuesday])["report"]["metrics"]["accuracy"]
        0.8
        """,
    ),
}
_TABLE = (
    "A data frame or a file's path. With it, give each column by its name, and `group_by` in place of "
    "`groups`. Without it, give each column as a list or an array."
)
_SUMMARIES = "A list of summaries, or of the paths of their files."


def _section(title: str, entries: Iterable[str], hanging: int = 8) -> str:
    lines = (fill(each, 100, initial_indent=" " * 4, subsequent_indent=" " * hanging) for each in entries)
    return "\n".join([f"{title}:", *lines])


def _parameters(operation: AnyOperation) -> Mapping[str, str | None]:
    """What each keyword means. Where the tasks differ in that, the first task's description is used."""
    return {
        name: field.description
        for schemas in reversed([*operation.schemas.values()])
        for name, field in schemas.request.model_fields.items()
    }


def docstring(operation: AnyOperation, *, full: bool = True) -> str:
    """The main parameters, the result and an example. If `full`, all other parameters follow."""
    guide = _GUIDES.get(operation.name, Guide("", "The JSON answer.", ""))
    about, main = _parameters(operation), guide.main.split()
    default = "binary" if operation.takes_rows else "that of the summaries"
    data = _TABLE if operation.takes_rows else _SUMMARIES
    if operation.takes_rows and "summaries" in about:
        data += " It may also be a list of summaries."
    first = [
        f"data: {data}",
        f"task: One of {', '.join(operation.schemas)}. The default is {default}.",
    ]
    result = "The answer is a dictionary, and an `Answer`, which can also print and save itself."
    sections = [
        f"{operation.summary}.",
        _section("Args", [*first, *(f"{name}: {about[name]}" for name in main)]),
        _section("Returns", [f"{guide.returns} {result}"], hanging=4),
        _section("Raises", ["InputError: The input is invalid. Its `loc` leads to the cause."]),
    ]
    if guide.example:
        sections.append(f"Example:\n{indent(dedent(guide.example).strip(), ' ' * 4)}")
    if full:
        others = (f"{name}: {about[name]}" for name in sorted(about) if name not in main)
        sections.append(_section("Other Parameters", others))
    return "\n\n".join(sections)
