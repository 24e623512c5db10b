// Every choice that the page offers. A field's name is its query parameter, unless `parameter` gives another.
//
//   kind        "option", "columns", "text", "number", "list", "classes" or "file". controls.js draws each kind.
//               A file is sent as the form part of its field's name.
//   label       Its words on the screen, which also stand for the parameter in the server's messages.
//   when        Whether it applies. A field that does not is neither shown nor sent, but keeps what was entered.
//   initial     What it holds until the user changes it.
//   slot        Where its entry is kept, if it means another thing whenever another choice changes.
//   parameter   null for a field that only shapes the request, through a question's `spec`.
//   standsFor   Further names of the API that its label replaces in messages.
//   note        A sentence to show under its row.
//
// Any of these may be a function of `now`, the choices in force (see state.js).
import { QUESTIONS } from "./questions.js";

const option = (label, options, more) => ({ kind: "option", label, options, ...more });
const columns = (label, more) => ({ kind: "columns", label, ...more });
const text = (label, placeholder, more) => ({ kind: "text", label, placeholder, ...more });
const number = (label, example, more) => ({ kind: "number", label, example, ...more });
const list = (label, placeholder, more) => ({ kind: "list", label, placeholder, ...more });

const binary = (now) => now.task === "binary";
const multiclass = (now) => now.task === "multiclass";
const multilabel = (now) => now.task === "multilabel";
const graded = (now) => now.task === "graded";
const labelled = (now) => !graded(now);
const timed = (now) => now.time;
const comparesColumns = (now) => now.question === "compare" && !now.modelFiles;
const severalScores = (now) => now.y_score?.length > 1;
const namedAs = (name) => (now) => now.columns.map((column) => column.name).filter((each) => each.toLowerCase() === name);

// The columns of a comparison's models go in its spec, unless each model has its own file.
const output = (name) => ({ parameter: (now) => (comparesColumns(now) ? null : name) });
const otherOutput = (when) => ({ parameter: null, when: (now) => comparesColumns(now) && when(now) });

// The number belongs to the option that it was typed for: 95 is a fine recall, and a ruinous false positive rate.
const percentFor = (choice, options) =>
  number((now) => options[now[choice]]?.label, 95, {
    when: (now) => now[choice] in options,
    slot: (now) => `percent for ${choice} ${now[choice]}`,
    initial: (now) => options[now[choice]].initial,
    parameter: null,
    percent: true,
    required: true,
  });
const RECALL = { label: "Positives to catch, at least (%)", initial: "95" };
const fractionNote = (percent) => percent > 0 && percent < 1 && "That is less than one in a hundred. For 95%, type 95.";

const takesCosts = (ofTask) => (now) => ofTask(now) && (now.goal ?? "cost") === "cost";
const cost = (label, ofTask) =>
  number(label, 10, {
    when: takesCosts(ofTask),
    initial: (now) => (now.goal ? "1" : ""),
  });

const judged = (now) => now.missing === "estimate" && !multilabel(now);
// A graded model has a judge's grades of its own. In other tasks one judge's label serves every model.
const judgedApart = (now) => judged(now) && graded(now) && comparesColumns(now);

const FLOORS = {
  recall: "recall (sensitivity)",
  specificity: "specificity",
  precision: "precision (PPV)",
  accuracy: "accuracy",
  selective_accuracy: "accuracy on answered rows",
  f1_micro: "F1",
};
function floorMetrics(now) {
  if (binary(now)) return ["recall", "specificity", "precision"];
  if (multilabel(now)) return ["f1_micro"];
  return [now.min_confidence === undefined ? "accuracy" : "selective_accuracy"];
}

const CHEAPEST = ["cost", "Keep the cost of mistakes lowest"];
const BINARY_GOALS = [
  ["recall", "Reach a recall (sensitivity)"],
  ["fpr", "Limit the false positive rate"],
  ["precision", "Reach a precision (PPV)"],
  ["balance", "Balance recall and specificity"],
  CHEAPEST,
];
const HANDOFF_GOALS = [["selective_accuracy", "Reach an accuracy"], ["coverage", "Answer enough rows"], CHEAPEST];

// These say how to read a file, so they are sent when its columns are listed too.
export const READING = {
  sheet: text("Sheet", "the only one"),
  rows: text("List of rows in JSON", "the only one"),
  encoding: text("Encoding", "as the file shows"),
  decimal: option("Decimal mark", [["", "as the file shows"], "point", "comma"]),
};

export const TASKS = { binary: "two classes", multiclass: "one class of many", multilabel: "several labels a row", graded: "right or wrong" };

export const FIELDS = {
  ...READING,
  question: option(
    "What do you want to know?",
    (now) =>
      Object.entries(QUESTIONS)
        .filter(([, { tasks }]) => tasks?.includes(now.task) ?? true)
        .map(([name, { title }]) => [name, title]),
    { radios: true, parameter: null, initial: (now) => (now.modelFiles > 1 ? "compare" : "score") },
  ),
  task: option("Task", Object.entries(TASKS), { parameter: null }),

  correct: columns("Right or wrong", { ...output("correct"), when: graded, initial: namedAs("correct") }),
  y_true: columns("Actual label", { when: labelled, several: (now) => !binary(now), initial: namedAs("y_true") }),
  y_pred: columns("Predicted label", {
    ...output("y_pred"),
    when: (now) => labelled(now) && !(binary(now) && now.question === "threshold"),
    several: multilabel,
    initial: namedAs("y_pred"),
    note: (now) =>
      now.y_pred &&
      now.y_score &&
      now.task !== "multiclass" &&
      !now.at &&
      "The predicted label decides each row, so there is no threshold to move. To choose one, set it to (none).",
  }),
  y_score: columns("Score", {
    ...output("y_score"),
    when: (now) => labelled(now) && !now.confidence,
    several: (now) => !binary(now),
    initial: namedAs("y_score"),
    note: (now) => !binary(now) && "Pick one score column for each class, with Ctrl or Shift.",
  }),
  confidence: columns("Confidence in the prediction", { ...output("confidence"), when: (now) => now.y_pred && !multilabel(now) }),
  label_separator: text("Between a row's labels", "such as ; or a space", { when: multilabel }),
  pos_label: text("Positive label", "", { when: binary, suggestsLabels: true }),
  threshold: number("Threshold", 0.3, {
    when: (now) => now.task !== "multiclass" && now.y_score && !now.y_pred && !now.at,
    placeholder: "such as 0.5",
  }),
  id: columns("Row id", { when: (now) => now.modelFiles || ["compare", "diagnose"].includes(now.question) }),
  classes: { kind: "classes", label: "Classes of the score columns", parameter: "labels", when: severalScores },

  other_correct: columns("Other model's grade", otherOutput(graded)),
  other_y_pred: columns("Other model's label", { ...otherOutput(labelled), several: multilabel }),
  other_y_score: columns("Other model's score", {
    ...otherOutput((now) => labelled(now) && !now.other_confidence),
    several: (now) => !binary(now),
    standsFor: ["models"],
  }),
  other_confidence: columns("Other model's confidence", otherOutput((now) => now.other_y_pred && !multilabel(now))),
  at: option(
    "Compare",
    [["", "as they are"], ["recall", "at equal recall (sensitivity)"], ["specificity", "at equal specificity"]],
    {
      when: (now) => binary(now) && (now.y_score || now.confidence),
      parameter: null,
      note: (now) =>
        now.at
          ? "Each model gets its own threshold, so their scores may be on different scales."
          : "If the scores are on different scales, go by ROC AUC, or compare at equal recall or specificity.",
    },
  ),
  at_percent: {
    ...percentFor("at", { recall: RECALL, specificity: { label: "Negatives to clear, at least (%)", initial: "95" } }),
    note: (now) => fractionNote(now.at_percent),
  },

  goal: option("Goal", (now) => (binary(now) ? BINARY_GOALS : HANDOFF_GOALS), {
    parameter: null,
    standsFor: ["constraints", "objective"],
    note: (now) => multiclass(now) && "The threshold is a confidence. Rows under it are handed to a person.",
  }),
  percent: {
    ...percentFor("goal", {
      recall: RECALL,
      fpr: { label: "Negatives to flag, at most (%)", initial: "5" },
      precision: { label: "Flags that are right, at least (%)", initial: "95" },
      selective_accuracy: { label: "Answers that are right, at least (%)", initial: "95" },
      coverage: { label: "Rows to answer, at least (%)", initial: "80" },
    }),
    note: (now) => now.goal !== "fpr" && fractionNote(now.percent),
  },
  assurance: option("Assurance", [["0.95", "on new rows, 95% sure"], ["0.8", "on new rows, 80% sure"], ["", "on these rows only"]], {
    when: (now) => now.applies("percent"),
  }),
  cost_fn: cost("Cost of a miss", binary),
  cost_fp: cost("Cost of a false alarm", binary),
  costs: {
    kind: "file",
    label: "Costs file",
    parameter: null,
    when: takesCosts(multiclass),
    note: "A costs file has the columns actual, predicted and cost. A mistake that it does not list costs 1.",
  },
  cost_handoff: cost("Cost of a hand-off", multiclass),
  row_cost: columns("Multiply a mistake's cost by", { when: takesCosts((now) => binary(now) || multiclass(now)) }),
  row_cost_for: option("Multiply for", [["", "every mistake"], ["fn", "misses only"], ["fp", "false alarms only"]], {
    when: (now) => binary(now) && now.row_cost,
  }),
  min_confidence: number("Hand off under a confidence of", 0.8, {
    when: (now) => multiclass(now) && (now.y_score || now.confidence),
    placeholder: "such as 0.8",
  }),

  group_by: columns("Slice by", {
    // The first question keeps to a plain drop-down list, unless another question left several columns in it.
    several: (now) => now.question !== "score" || now.entered("group_by").length > 1,
    standsFor: ["groups"],
  }),
  features: columns("Numbers to search in", {
    several: true,
    note: (now) => now.question === "compare" && "To see what regressed, put the newer model first and choose columns to search.",
  }),

  time: columns("Time"),
  period: option("Period", ["hour", "day", "week", "month"], { when: timed, initial: (now) => (now.question === "monitor" ? "day" : "week") }),
  floor: option("Alarm on", (now) => [["", "a fall from the first periods"], ...floorMetrics(now).map((name) => [name, `low ${FLOORS[name]}`])], {
    parameter: null,
    standsFor: ["checks"],
  }),
  floor_percent: {
    ...percentFor("floor", Object.fromEntries(Object.keys(FLOORS).map((name) => [name, { label: "Lowest acceptable (%)", initial: "" }]))),
    note: (now) => fractionNote(now.floor_percent),
  },
  reference: number("First periods that are normal", 28, { when: timed }),
  time_format: text("Time format", "%Y-%m-%d", { when: timed }),
  timezone: text("Time zone", "UTC", { when: timed }),
  count: columns("Count"),
  sample_weight: columns("Weight"),
  strata: columns("Strata", { when: (now) => now.sample_weight || now.missing === "estimate" }),
  cluster_id: columns("Rows that belong together"),
  missing: option("Rows with a missing value", [["", "refuse"], "estimate", "drop"]),
  proxy: columns("A judge's label", { when: judged, parameter: (now) => (judgedApart(now) ? null : "proxy") }),
  other_proxy: columns("A judge's label for the other model", { when: judgedApart, parameter: null }),
  missing_values: list("Also means missing", "such as n/a, #DIV/0!"),
  normalize_labels: option("Merge spellings of a label", [["", "where certain"], ["true", "always"], ["false", "never"]]),
  labels: list("Classes", "such as cat, dog, fox", { when: (now) => labelled(now) && !severalScores(now) }),
  unknown_predictions: option("Unknown predictions", [["", "refuse"], "wrong"], { when: multiclass }),
  same_order: option("Join by position", [["", "no"], ["true", "yes"]], { when: (now) => now.modelFiles }),
  extras: option("Also show", [["", "nothing more"], ["calibration_fit", "calibration slope"], ["decision_curve", "decision curve"], ["both", "both"]], {
    when: (now) => binary(now) && (now.y_score || now.confidence),
    parameter: null,
  }),
  interval_method: option("Intervals", [["", "default"], "padded", "standard"]),
  title: text("Title of the answer", ""),
};
