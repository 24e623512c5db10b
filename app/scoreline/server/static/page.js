// Whatever comes from a file is written with textContent, never as markup.
import { curlCommand } from "./command.js";

const $ = (id) => document.getElementById(id);
const ROLES = ["y_true", "y_pred", "y_score", "group_by", "count", "sample_weight"];
const SEVERAL = { binary: [], multiclass: ["y_score"], multilabel: ["y_true", "y_pred", "y_score"] };
const SLIDER_POINTS = 1000;
const SETTLE_MS = 300;

let file, columns, scored, stops, settling, running, retry;

async function post(url, signal) {
  const headers = { "Content-Type": "application/octet-stream" };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
  const response = await fetch(url, { method: "POST", body: file, headers, signal });
  if (response.ok) return response;
  if (response.status === 401) $("key-form").hidden = false;
  const answer = await response.json().catch(() => null);
  throw new Error(answer?.detail?.map((problem) => problem.msg).join(" ") ?? `The server answered ${response.status}.`);
}

// One request at a time: a newer one cancels the last, so a late answer cannot replace a fresh one.
async function attempt(message, work) {
  running?.abort();
  clearTimeout(settling);
  const { signal } = (running = new AbortController());
  retry = () => attempt(message, work);
  $("error").hidden = true;
  $("status").textContent = message;
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    $("error").textContent = error.message;
    $("error").hidden = false;
  }
  if (!signal.aborted) $("status").textContent = "";
}

function address(path, query = []) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(query);
  return url;
}

function open(chosen, preset) {
  file = chosen;
  for (const id of ["choices", "cut", "result"]) $(id).hidden = true;
  return attempt("Reading the columns…", async (signal) => {
    ({ columns } = await (await post(address("v1/columns"), signal)).json());
    $("file-name").textContent = file.name;
    $("pos_label").value = preset?.pos_label ?? "";
    if (preset) $("task").value = "binary";
    for (const role of ROLES) {
      const wanted = preset?.[role] ?? (role.startsWith("y_") ? role : null);
      const options = columns.map(({ name }) => new Option(name, name, false, name.toLowerCase() === wanted));
      $(role).replaceChildren(new Option("(none)", ""), ...options);
    }
    fitToChoices();
    $("choices").hidden = false;
    if (chosenIn("y_true").length && [...chosenIn("y_pred"), ...chosenIn("y_score")].length) await score(signal);
  });
}

const chosenIn = (role) => [...$(role).selectedOptions].map((option) => option.value).filter(Boolean);

function fitToChoices() {
  const task = $("task").value;
  for (const role of ROLES) $(role).multiple = SEVERAL[task].includes(role);
  $("several").hidden = task === "binary";
  $("pos-label-field").hidden = task !== "binary";
  const values = columns.find(({ name }) => name === $("y_true").value)?.values ?? [];
  $("known-labels").replaceChildren(...values.map((value) => new Option(value, value)));
}

async function score(signal) {
  const task = $("task").value;
  const query = ROLES.flatMap((role) => chosenIn(role).map((name) => [role, name]));
  if (task === "binary" && $("pos_label").value) query.push(["pos_label", $("pos_label").value]);
  if ($("decimal").value) query.push(["decimal", $("decimal").value]);
  scored = { path: `v1/${task}/file`, query };
  $("cut").hidden = $("result").hidden = true;
  if (task === "binary" && chosenIn("y_score").length && !chosenIn("y_pred").length) {
    const response = await post(address(scored.path, [...query, ["max_points", SLIDER_POINTS]]), signal);
    setUpSlider(await response.json());
  }
  await showReport(query, signal);
}

async function showReport(query, signal) {
  const html = await (await post(address(scored.path, [...query, ["format", "html"]]), signal)).text();
  // Only the body is parsed: the report's own <style> is what this page's policy forbids.
  const markup = html.slice(html.indexOf("<body>"));
  const report = new DOMParser().parseFromString(markup, "text/html").querySelector(".report");
  $("report").replaceChildren(...report.childNodes);
  $("report").ariaBusy = "false";
  $("command").textContent = curlCommand(address(scored.path, query), file.name, Boolean($("key").value));
  URL.revokeObjectURL($("download").href);
  $("download").href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  $("result").hidden = false;
}

// Each stop is a real point of the curve, so the matrix is exact without asking the server.
function setUpSlider(report) {
  const start = { ...report.confusion_matrix, threshold: report.threshold };
  const others = report.curve.filter(({ threshold }) => threshold !== null && threshold !== start.threshold);
  stops = [start, ...others].sort((a, b) => a.threshold - b.threshold);
  const [negative, positive] = report.confusion_matrix.labels;
  for (const cell of $("live").querySelectorAll(".negative")) cell.textContent = negative ?? "(other)";
  for (const cell of $("live").querySelectorAll(".positive")) cell.textContent = positive;
  $("threshold").max = stops.length - 1;
  $("threshold").value = stops.indexOf(start);
  showStop();
  $("cut").hidden = false;
}

function showStop() {
  const stop = stops[$("threshold").value];
  const { tp, fp, fn, tn } = stop;
  const share = (part, whole) => (whole ? (part / whole).toFixed(3) : "undefined");
  const total = tp + fp + fn + tn;
  $("threshold-value").textContent = $("threshold").ariaValueText = stop.threshold;
  for (const cell of ["tp", "fp", "fn", "tn"]) $(cell).textContent = stop[cell].toLocaleString("en");
  $("rates").textContent =
    `Precision ${share(tp, tp + fp)}, recall ${share(tp, tp + fn)}, specificity ${share(tn, tn + fp)}. ` +
    `Accuracy ${share(tp + tn, total)} against a baseline of ${share(Math.max(tp + fn, tn + fp), total)}.`;
  return stop;
}

$("threshold").addEventListener("input", () => {
  const query = [...scored.query, ["threshold", showStop().threshold]];
  $("report").ariaBusy = "true";
  running?.abort();
  clearTimeout(settling);
  settling = setTimeout(() => attempt("", (signal) => showReport(query, signal)), SETTLE_MS);
});
$("file").addEventListener("change", ({ target }) => target.files[0] && open(target.files[0]));
$("example").addEventListener("click", async () => {
  const example = new File([await (await fetch("static/example.csv")).blob()], "example.csv");
  open(example, { y_true: "mail", y_score: "p_spam", pos_label: "spam", group_by: "inbox" });
});
$("choices").addEventListener("change", fitToChoices);
$("choices").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("Scoring…", score);
});
$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  retry();
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop" && event.dataTransfer.files[0]) open(event.dataTransfer.files[0]);
  });
}
