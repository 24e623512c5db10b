// The questions that the page offers. A new question is one more entry here, with its new fields in fields.js.
//
//   title, action  The words on its radio button and on the button that asks it.
//   route          What stands between /v1/TASK and /file.
//   tasks          The tasks that it serves. The default is all of them.
//   rows, more     The names of its fields: rows that are in view, and a list that is folded away.
//   spec           Makes the part of the request that a query cannot hold.
//   query          Pairs of the query that no field gives.
//   objection      Says what is wrong with the choices, where the server could say it only in the API's terms.
//   slider         Whether the answer comes with the threshold's slider.
//   next           A button under the answer, and the choices that it makes from the answer's JSON.
//   saveAs         The words that tell its saved answers apart.
//
// Each function takes `now`, the choices in force (see state.js).

const TRUTH = ["task", "y_true"];
const OUTPUT = ["y_pred", "y_score", "confidence", "correct"];
const MODEL = [...TRUTH, ...OUTPUT, "label_separator", "pos_label", "threshold", "id"];
const COSTS = ["cost_fn", "cost_fp", "costs", "cost_handoff", "row_cost", "row_cost_for"];
const TIME = ["time", "period", "time_format", "timezone"];
const WEIGHTS = ["count", "sample_weight", "strata", "cluster_id"];
const UNTIDY = ["missing", "proxy", "other_proxy", "missing_values", "normalize_labels", "labels", "unknown_predictions", "same_order"];
const COMMON = [...WEIGHTS, ...UNTIDY, "interval_method", "title"];

// Dividing by 100 alone would turn 99.9 into 0.9990000000000001.
const proportion = (percent) => Number((percent / 100).toPrecision(12));
const atLeast = (metric, percent) => ({ metric, min: proportion(percent) });

const GOALS = {
  recall: (percent) => ({ objective: "specificity", constraints: [atLeast("recall", percent)] }),
  fpr: (percent) => ({ objective: "recall", constraints: [{ metric: "fpr", max: proportion(percent) }] }),
  precision: (percent) => ({ objective: "recall", constraints: [atLeast("precision", percent)] }),
  selective_accuracy: (percent) => ({ objective: "coverage", constraints: [atLeast("selective_accuracy", percent)] }),
  coverage: (percent) => ({ objective: "selective_accuracy", constraints: [atLeast("coverage", percent)] }),
  balance: () => ({ objective: "youden_j" }),
  cost: () => ({ objective: "cost" }),
};

export const QUESTIONS = {
  score: {
    title: "How good is it?",
    action: "Score",
    route: "",
    rows: [MODEL, ["classes"], ["group_by"]],
    more: [...COSTS, "min_confidence", ...TIME, ...COMMON, "extras"],
    spec: ({ extras }) => extras && { extras: extras === "both" ? ["calibration_fit", "decision_curve"] : [extras] },
    objection: oneModel,
    slider: (now) => now.task === "binary" && now.applies("threshold"),
    saveAs: (now) => ["report", ...outputNames(now), now.threshold !== undefined && `at ${now.threshold}`],
  },

  threshold: {
    title: "Which threshold should I use?",
    action: "Find the threshold",
    route: "/threshold",
    tasks: ["binary", "multiclass"],
    rows: [[...TRUTH, ...OUTPUT, "pos_label", "id"], ["classes"], ["goal", "percent", "assurance", ...COSTS]],
    more: COMMON,
    spec: (now) => GOALS[now.goal](now.percent),
    objection: oneModel,
    next: {
      action: "Score at this threshold",
      choices: ({ report, shortest_threshold }, now) =>
        report && {
          question: "score",
          ...(now.task === "binary"
            ? { y_pred: [], threshold: String(report.shortest_threshold) }
            : { min_confidence: String(shortest_threshold) }),
          ...Object.fromEntries(COSTS.filter(now.applies).map((name) => [name, now.entered(name)])),
        },
    },
    saveAs: (now) => ["threshold", ...outputNames(now), now.goal, now.percent],
  },

  compare: {
    title: "Which model is better?",
    action: "Compare",
    route: "/compare",
    rows: [MODEL, ["classes"], OUTPUT.map((name) => `other_${name}`), ["at", "at_percent"], ["group_by", "features"]],
    more: [...COSTS, ...COMMON],
    spec: (now) => ({
      ...(!now.modelFiles && { models: [model(now, ""), model(now, "other_")].filter(({ name }) => name) }),
      ...(now.at && { at: atLeast(now.at, now.at_percent) }),
    }),
    objection: twoModels,
    saveAs: (now) => ["comparison", ...outputNames(now), ...outputNames(now, "other_"), now.at, now.at_percent],
  },

  diagnose: {
    title: "Where does it fail?",
    action: "Search",
    route: "/diagnose",
    rows: [MODEL, ["classes"], ["group_by", "features"]],
    more: [...TIME, ...COMMON],
    objection: oneModel,
    saveAs: (now) => ["diagnosis", ...outputNames(now)],
  },

  monitor: {
    title: "Has it got worse?",
    action: "Check",
    route: "/monitor",
    rows: [MODEL, ["classes"], ["time", "period", "group_by"], ["floor", "floor_percent"]],
    more: ["reference", "time_format", "timezone", "min_confidence", ...COMMON],
    spec: (now) => now.floor && { checks: [atLeast(now.floor, now.floor_percent)] },
    // An alarm is an answer like any other here, and not a failed request.
    query: [["fail_status", "200"]],
    objection: (now) => oneModel(now) ?? (now.time ? null : "Choose the column that says when each row happened as “Time”."),
    saveAs: (now) => ["monitor", ...outputNames(now), now.period, now.floor, now.floor_percent],
  },
};

// A model goes by the name of its first score column, or else by that of its predicted label.
const outputNames = (now, prefix = "") => (now[`${prefix}y_score`] ?? now[`${prefix}y_pred`] ?? now[`${prefix}correct`] ?? []).slice(0, 1);

// A model whose output is in columns beside the actual labels.
function model(now, prefix) {
  const own = now.applies("other_proxy") ? [...OUTPUT, "proxy"] : OUTPUT;
  const chosen = own.map((field) => [field, now[prefix + field]]).filter(([, names]) => names);
  const columns = chosen.map(([field, names]) => [field, names.length > 1 ? names : names[0]]);
  return { name: outputNames(now, prefix)[0], ...Object.fromEntries(columns) };
}

function oneModel({ modelFiles }) {
  if (modelFiles < 2) return null;
  const advice = `Ask “${QUESTIONS.compare.title}”, or remove a file.`;
  return `${modelFiles} files hold a model's output, and this question takes one. ${advice}`;
}

function twoModels(now) {
  if (now.modelFiles === 1) return "Only one file holds a model's output. A comparison takes one for each model.";
  if (now.modelFiles) return null;
  const [first, second] = [model(now, "").name, model(now, "other_").name];
  if (now.task === "graded") return first && second && first !== second ? null : "Choose each model's column of grades.";
  if (!first) return "Choose the first model's column as “Score” or “Predicted label”.";
  if (!second || second === first) return "Choose a second model's column as “Other model's score” or “Other model's label”.";
  return null;
}
