// What the user's actions do. Each changes the state, and then the whole screen is drawn from it.
import { READING } from "./fields.js";
import { QUESTIONS } from "./questions.js";
import { $, screenFor } from "./screen.js";
import { Problem, Refusal, fetchText, post } from "./server.js";
import { POINTS, stopsOf } from "./slider.js";
import { choices, columnNames, inScreenWords, isAnswered, objectionTo, queryOf, requestOf, state } from "./state.js";

const SETTLE_MS = 300;
const EXAMPLE = { y_true: ["mail"], y_score: ["p_spam"], other_y_score: ["p_old"], pos_label: "spam", group_by: ["inbox"] };

const draw = screenFor({
  enter: (name, entry) => change({ [choices().field(name).slot]: entry }),
  setRole(part, role) {
    part.role = role;
    change({});
  },
  remove: (part) => useFiles(state.files.filter((each) => each !== part)),
});

let running, settling;

function stop() {
  running?.abort();
  clearTimeout(settling);
  state.status = "";
}

function change(entries) {
  stop();
  Object.assign(state.entries, entries);
  draw();
}

// Does one piece of work at a time. A newer one cancels the last, so a late answer cannot replace a fresh one.
async function attempt(status, work) {
  stop();
  const { signal } = (running = new AbortController());
  Object.assign(state, { status, problem: null });
  draw();
  try {
    await work(signal);
  } catch (error) {
    if (!signal.aborted) state.problem = { ...explain(error), retry: () => attempt(status, work) };
  }
  if (signal.aborted) return;
  state.status = "";
  if (state.problem?.remedy === "key") state.key ??= "";
  draw();
  if (state.problem) pointOut(state.problem);
}

function explain(error) {
  if (!(error instanceof Problem)) {
    reportError(error);
    return { message: "The server's answer could not be read.", remedy: "retry", fields: [] };
  }
  const { message, fields } = error instanceof Refusal ? inScreenWords(error.message, choices()) : error;
  return { message: error.file ? `${error.file.name}: ${message}` : message, remedy: error.remedy, fields };
}

function pointOut({ fields, remedy }) {
  for (const name of fields) $(name)?.closest("details")?.setAttribute("open", "");
  $("error").scrollIntoView({ block: "nearest" });
  if (remedy === "key") $("key").focus();
}

const ask = (request, more, signal) => post(request, more, state.key, signal);
const askJson = async (...all) => JSON.parse(await ask(...all));

function setAnswer(answer) {
  if (state.answer) URL.revokeObjectURL(state.answer.address);
  state.answer = answer;
}

const sameName = (a) => (b) => a.file.name === b.file.name;
const entriesWhere = (keep) => Object.fromEntries(Object.entries(state.entries).filter(([slot]) => keep(slot)));

// New files take the place of all the old ones.
function choose(files) {
  if (!files.length) return;
  const parts = files.map((file) => ({ file, role: state.files.find(sameName({ file }))?.role }));
  // One workbook's sheet, or one file's encoding, says nothing about another file.
  if (!parts.some((part) => state.files.some(sameName(part)))) state.entries = entriesWhere((slot) => !(slot in READING));
  useFiles(parts);
}

function useFiles(parts) {
  state.files = parts;
  setAnswer(null);
  attempt("Reading the columns…", readFiles);
}

async function readFiles(signal) {
  const query = queryOf(choices(), READING);
  for (const part of state.files.filter(({ columns }) => !columns)) {
    const { file } = part;
    try {
      part.columns = (await askJson({ path: "v1/columns", query, spec: {}, parts: [{ role: "file", file }] }, [], signal)).columns;
    } catch (error) {
      throw error instanceof Refusal ? Object.assign(error, { file }) : error;
    }
  }
  if (!state.files.length) return;
  // The choices stay for a file with the name or the columns of an earlier one, and start afresh for any other.
  const related = (part) => state.enteredFor.some((old) => old.name === part.file.name || old.columns === columnNames(part));
  if (state.enteredFor.length && !state.files.some(related)) state.entries = entriesWhere((slot) => slot in READING);
  state.enteredFor = state.files.map((part) => ({ name: part.file.name, columns: columnNames(part) }));
  const now = choices();
  if (!now.correct && !(now.y_true && (now.y_pred || now.y_score))) return;
  state.status = "Working…";
  draw();
  await answer(signal);
}

// `slid` says that the threshold is a stop of the slider, which is a score with all its digits.
async function answer(signal, slid = false) {
  let now = choices();
  const objection = objectionTo(now);
  if (objection) throw Object.assign(new Problem(objection.message), objection);
  const { slider, next } = QUESTIONS[now.question];
  const points = slider?.(now) ? POINTS : 0;
  const json = points || next ? await askJson(requestOf(now), [["max_points", points]], signal) : null;
  const entries = { ...state.entries };
  if (slid) {
    // This shorter number flags the same rows.
    json.threshold = json.shortest_threshold;
    now = choices(Object.assign(entries, { threshold: String(json.threshold) }));
  }
  const request = requestOf(now);
  const html = await ask(request, [["format", "html"]], signal);
  state.entries = entries;
  setAnswer({ request, json, html, name: fileName(now), address: URL.createObjectURL(new Blob([html], { type: "text/html" })) });
  draw();
  if (!slid) $("result").scrollIntoView();
}

// Gives a name such as inbox-report-p_spam-at-0.3-20260302-141503.html, with the local time of the answer.
function fileName(now) {
  const date = new Date();
  const time = new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  const words = [state.files[0].file.name.replace(/(\.[a-z]\w*)+$/i, ""), ...QUESTIONS[now.question].saveAs(now), time];
  const safe = words.filter(Boolean).map((word) => String(word).replace(/[^\p{L}\p{M}\p{N}._-]+/gu, "-").slice(0, 30));
  return `${safe.join("-")}.html`;
}

function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

function onFiles(id, action) {
  $(id).addEventListener("change", ({ target }) => {
    action([...target.files]);
    // Without this, choosing the same file again would go unnoticed.
    target.value = "";
  });
}

onFiles("file", choose);
// A file that changed on disk takes its own place among the others. Any other file is a new choice.
onFiles("file-again", (files) => {
  if (!files.every((file) => state.files.some(sameName({ file })))) return choose(files);
  choose(state.files.map((part) => files.find((file) => file.name === part.file.name) ?? part.file));
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") choose([...event.dataTransfer.files]);
  });
}
$("example").addEventListener("click", () =>
  attempt("Reading the columns…", async (signal) => {
    const { text } = await fetchText("static/example.csv", { signal });
    Object.assign(state, { entries: { ...EXAMPLE }, enteredFor: [] });
    useFiles([{ file: new File([text], "example.csv"), isExample: true }]);
  }),
);
onSubmit("reading", () => useFiles(state.files.map((part) => ({ ...part, columns: undefined }))));
onSubmit("choices", () => attempt("Working…", answer));

$("retry").addEventListener("click", () => (state.problem.remedy === "file" ? $("file-again").click() : state.problem.retry()));
$("key").addEventListener("input", ({ target }) => (state.key = target.value));
onSubmit("key-form", () => state.problem?.retry());

$("slider").addEventListener("input", ({ target }) => {
  change({ threshold: String(stopsOf(state.answer.json)[target.value].threshold) });
  if (!isAnswered(choices())) settling = setTimeout(() => attempt("", (signal) => answer(signal, true)), SETTLE_MS);
});
$("next").addEventListener("click", () => {
  const now = choices();
  change(QUESTIONS[now.question].next.choices(state.answer.json, now));
  attempt("Working…", answer);
});
