// The form: which of its controls apply, and the request that they spell.

const $ = (id) => document.getElementById(id);
const form = $("choices");
const columnSelects = [...form.querySelectorAll("[data-columns]")];
// These shape the request, and are no fields of it.
const OWN = ["question", "task", "goal", "share", "other_y_score", "other_y_pred"];
const ACTIONS = { score: "Score", threshold: "Find the cut", compare: "Compare", diagnose: "Search" };
const GOALS = {
  recall: (share) => ({ objective: "specificity", constraints: [{ metric: "recall", min: share }] }),
  fpr: (share) => ({ objective: "recall", constraints: [{ metric: "fpr", max: share }] }),
  precision: (share) => ({ objective: "recall", constraints: [{ metric: "precision", min: share }] }),
  balance: () => ({ objective: "youden_j" }),
  cost: () => ({ objective: "cost" }),
};

let columns = [];

export const question = () => form.elements.question.value;
export const chosenIn = (id) => [...$(id).selectedOptions].map((option) => option.value).filter(Boolean);
export const isComplete = () => chosenIn("y_true").length > 0 && [...chosenIn("y_pred"), ...chosenIn("y_score")].length > 0;

// Lists the columns. With `keep`, what was chosen stays; otherwise everything starts from `preset`.
export function offer(found, keep, preset = {}) {
  columns = found;
  const before = new Map(columnSelects.map((select) => [select, chosenIn(select.id)]));
  if (!keep) {
    form.reset();
    $("classes").replaceChildren();
    $("pos_label").value = preset.pos_label ?? "";
  }
  for (const select of columnSelects) {
    const byDefault = (name) => select.id.startsWith("y_") && name.toLowerCase() === select.id;
    const wanted = (name) => (keep ? before.get(select).includes(name) : preset[select.id] === name || byDefault(name));
    const options = columns.map(({ name }) => new Option(name, name, false, wanted(name)));
    select.replaceChildren(new Option("(none)", ""), ...options);
  }
}

// Shows the controls that apply. The others are disabled too, which keeps them out of the request.
export function fit(parts) {
  const task = $("task").value;
  if (task !== "binary" && question() === "threshold") form.elements.question.value = "score";
  for (const select of columnSelects) {
    const several = select.dataset.columns.split(" ").some((word) => word === task || word === question());
    if (select.multiple === several) continue;
    const chosen = chosenIn(select.id);
    select.multiple = several;
    for (const option of select.options) option.selected = chosen.slice(0, several ? undefined : 1).includes(option.value);
  }
  const known = columns.find(({ name }) => name === chosenIn("y_true")[0])?.values ?? [];
  $("known-labels").replaceChildren(...known.map((value) => new Option(value, value)));
  offerClasses(known);

  // A share that the user has typed stays.
  $("share").defaultValue = $("goal").value === "fpr" ? 5 : 95;

  const [decided, scored] = ["y_pred", "y_score"].map((id) => chosenIn(id).length > 0);
  const facts = {
    [task]: true,
    [question()]: true,
    [$("goal").value]: true,
    decided,
    scored,
    cuts: task !== "multiclass" && scored && !decided,
    fraction: $("share").value > 0 && $("share").value < 1,
    wide: chosenIn("y_score").length > 1,
    timed: chosenIn("time").length > 0,
    joins: parts.some(({ role }) => role === "model"),
  };
  const holds = (word) => (word.startsWith("!") ? !facts[word.slice(1)] : word.split("|").some((each) => facts[each]));
  for (const element of form.querySelectorAll("[data-when]")) element.hidden = !element.dataset.when.split(" ").every(holds);
  for (const control of form.elements) control.disabled = Boolean(control.closest("[data-when][hidden]"));
  $("score").textContent = ACTIONS[question()];
}

// A field for each score column, for the class that it scores. It suggests one that the name ends in.
function offerClasses(known) {
  const fields = new Map([...$("classes").children].map((label) => [label.firstChild.textContent, label]));
  const wanted = chosenIn("y_score").map((column) => {
    const label = fields.get(column) ?? classField(column);
    const input = label.lastChild;
    const endings = known.filter((value) => column.endsWith(value)).sort((a, b) => b.length - a.length);
    // What the user has typed stays: it no longer follows the default.
    input.defaultValue = endings[0] ?? column;
    return label;
  });
  if (wanted.length !== fields.size || wanted.some((label) => !label.isConnected)) $("classes").replaceChildren(...wanted);
}

function classField(column) {
  const [label, name, input] = ["label", "span", "input"].map((tag) => document.createElement(tag));
  name.textContent = column;
  Object.assign(input, { name: "labels", size: 10, required: true, autocomplete: "off" });
  input.setAttribute("list", "known-labels");
  label.append(name, input);
  return label;
}

export const readingOptions = () => [...new FormData($("reading"))].filter(([, value]) => value !== "");

// In many countries a phone's keypad has only the comma. 1,000 could be a thousand, so it is left to be refused.
const typedThreshold = () => $("threshold").value.trim().replace(/^(?!-?[1-9]\d{0,2},\d{3}$)(-?\d*),(\d+)$/, "$1.$2");

export function request(parts) {
  const stated = [...new FormData(form)].filter(([name, value]) => value !== "" && !OWN.includes(name));
  let query = [...stated.map(([name, value]) => [name, name === "threshold" ? typedThreshold() : value]), ...readingOptions()];
  let spec = null;
  if (question() === "threshold") {
    // Dividing by 100 alone would turn 99.9 into 0.9990000000000001.
    spec = GOALS[$("goal").value](Number(($("share").value / 100).toPrecision(12)));
  } else if (question() === "compare" && !$("other_y_score").disabled) {
    spec = { models: ["", "other_"].map(model).filter(({ name }) => name) };
    query = query.filter(([name]) => name !== "y_score" && name !== "y_pred");
  }
  const operation = question() === "score" ? "" : `/${question()}`;
  return { path: `v1/${$("task").value}${operation}/file`, query, spec, parts };
}

// What is amiss in the choices, where the server could say it only in the terms of a request.
export function objection(parts) {
  if (!$("threshold").disabled && Number.isNaN(Number(typedThreshold()))) return "Type “Threshold” as a plain number, such as 0.3.";
  const files = parts.filter(({ role }) => role === "model").length;
  if (question() !== "compare") {
    return files > 1 && `${files} files hold a model's output, and this question takes one. Ask “Which model is better?”, or choose fewer files.`;
  }
  if (files) return files < 2 && "Only one file holds a model's output. Comparing takes one for each model.";
  const { models } = request(parts).spec;
  if (!model("").name) return "Choose the first model's column as “Score” or “Predicted label”.";
  if (models.length < 2 || models[0].name === models[1].name) {
    return "Choose a second model's column as “Other model's score” or “Other model's label”.";
  }
  return false;
}

// A model in columns beside the truth, named after the first of them.
function model(prefix) {
  const own = ["y_score", "y_pred"].map((field) => [field, chosenIn(prefix + field)]).filter(([, names]) => names.length);
  return { name: own[0]?.[1][0], ...Object.fromEntries(own.map(([field, names]) => [field, names.length > 1 ? names : names[0]])) };
}

// An error names fields in backticks, and a document in curly quotes. Here they and tasks take the names on the
// screen; users' values, in straight quotes, stay. With `unfold`, a field that is folded away is shown.
export function inScreenWords(message, unfold = false) {
  return message.replace(/"(?:[^"\\]|\\.)*"|[`“]([^`”]*)[`”]|task (binary|multiclass|multilabel)/g, (whole, field, task) => {
    if (task) return `task “${$("task").querySelector(`[value="${task}"]`).text}”`;
    if (field === undefined) return whole;
    const name = CSS.escape(field);
    const words = field && document.querySelector(`[data-names~="${name}"], label:has([name="${name}"]) > span`);
    if (unfold) words?.closest("details")?.setAttribute("open", "");
    return `“${words?.textContent ?? field}”`;
  });
}
