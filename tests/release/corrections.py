"""Recorded results that were wrong, and so may differ.

Each key is a pattern for `case: path.to.value`, and its value is the reason.
"""

CORRECTIONS = {
    r"settings: .*(?i:max_classes|max_answer_values|max_json_values).*": (
        "These defaults refused ordinary jobs, and were raised once memory had a budget of its own."
    ),
    r"(\w+ gate \d|corner [78]): answer\.checks\.\d+\.(method|ci_low|ci_high)": (
        "Gates use the padded interval. The widened textbook ones passed and failed too often on luck."
    ),
    r"\w+ gate \d: answer\.checks\.\d+\.verdict|multiclass gate 6: answer\.verdict": (
        "A verdict follows from its interval."
    ),
    r"corner 26: answer\.metrics\.\w+\.interval": "A metric that needed resamples has a padded interval.",
    r"multilabel summary [14]: answer\.(total|slices\.\d\.tally)\.matrix\.\d+\.[34]": (
        "Sparse label sets add weights in another order, so a sum such as 25 may come as 24.999999999999996."
    ),
}
