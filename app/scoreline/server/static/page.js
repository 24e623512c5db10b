// Whatever comes from a file is written with textContent, never as markup.
import * as choices from "./choices.js";
import { curlCommand } from "./command.js";
import { Problem, fetchText, post } from "./server.js";
import * as slider from "./slider.js";

const $ = (id) => document.getElementById(id);
const SETTLE_MS = 300;
const EXAMPLE = { y_true: "mail", y_score: "p_spam", other_y_score: "p_old", pos_label: "spam", group_by: "inbox" };
const ROLES = { file: "holds rows", model: "holds one model's output" };

// The chosen files, each with its role and its columns.
let parts = [];
// The curl command of the answer on screen, which tells whether the choices still match it.
let shown = null;
let running, settling, remedy, chosenCut;

const ask = (request, more, signal) => post(request, more, $("key").value, signal);
const askJson = async (...all) => JSON.parse(await ask(...all));
const command = () => curlCommand(choices.request(parts), false);

function stop() {
  running?.abort();
  clearTimeout(settling);
  $("status").textContent = "";
}

// One piece of work at a time: a newer one cancels the last, so a late answer cannot replace a fresh one.
async function attempt(message, work) {
  stop();
  const { signal } = (running = new AbortController());
  $("error").hidden = true;
  $("status").textContent = message;
  try {
    await work(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) reportError(error);
    showError(error, () => attempt(message, work));
  }
  if (!signal.aborted) $("status").textContent = "";
}

function showError(error, again) {
  const kind = error instanceof Problem ? error.remedy : "retry";
  remedy = kind === "file" ? () => $("file").click() : again;
  $("error-text").textContent = error instanceof Problem ? choices.inScreenWords(error.message, true) : "The server's answer could not be read.";
  $("recover").hidden = !kind;
  $("key-field").hidden = kind !== "key";
  $("retry").textContent = { retry: "Try again", key: "Use this key", file: "Choose it again" }[kind] ?? "";
  $("error").hidden = false;
  $("error").scrollIntoView({ block: "nearest" });
  if (kind === "key") $("key").focus();
}

// Brings the curl command and the link to save up to the choices, and dims an answer that is not for them.
function refresh() {
  choices.fit(parts);
  const current = shown?.command === command();
  $("command").textContent = curlCommand(choices.request(parts), Boolean($("key").value));
  $("stale").hidden = current;
  $("report").classList.toggle("stale", !current);
  $("use-cut").hidden = !current || chosenCut == null;
  if (current) $("download").href = shown.address;
  else $("download").removeAttribute("href");
}

async function open(files, signal, preset) {
  // One of several files, chosen again, takes its own place.
  const again = files.every((file) => parts.some((part) => part.file.name === file.name));
  const wanted = again ? parts.map(({ file }) => files.find(({ name }) => name === file.name) ?? file) : files;
  $("result").hidden = $("choices").hidden = true;
  $("reading").hidden = false;
  $("reading").onsubmit = (event) => {
    event.preventDefault();
    attempt("Reading the columns…", (signal) => open(files, signal, preset));
  };
  const opened = [];
  for (const file of wanted) {
    const request = { path: "v1/columns", query: choices.readingOptions(), parts: [{ role: "file", file }] };
    opened.push({ file, columns: (await askJson(request, [], signal)).columns });
  }
  const namesIn = (some) => JSON.stringify(some.map(({ columns }) => columns.map(({ name }) => name)));
  const related = !preset && namesIn(opened) === namesIn(parts);
  const keep = !preset && (again || related);
  // Files with the first one's columns are more of its rows. Others are likely models' outputs.
  const role = (part, index) => (keep ? parts[index].role : namesIn([part]) === namesIn([opened[0]]) ? "file" : "model");
  parts = opened.map((part, index) => ({ ...part, role: role(part, index) }));
  const columns = new Map(parts.toReversed().flatMap(({ columns }) => columns.map((column) => [column.name, column])));
  const names = new Set(parts.flatMap((part) => part.columns.map(({ name }) => name)));
  choices.offer([...names].map((name) => columns.get(name)), keep, preset);
  if (!keep && parts.filter(({ role }) => role === "model").length > 1) $("choices").elements.question.value = "compare";
  $("files").replaceChildren(...parts.map(listed));
  $("example-file").hidden = !preset;
  $("choices").hidden = false;
  refresh();
  if (choices.isComplete()) await answer(signal);
}

function listed(part) {
  const item = document.createElement("li");
  item.append(part.file.name);
  if (parts.length > 1) {
    const select = document.createElement("select");
    select.ariaLabel = `What ${part.file.name} holds`;
    select.append(...Object.entries(ROLES).map(([role, words]) => new Option(words, role, false, role === part.role)));
    select.addEventListener("change", () => {
      part.role = select.value;
      changed();
    });
    item.append(select);
  }
  return item;
}

function choose(files) {
  if (!files.length) return;
  if (!files.every((file) => parts.some((part) => part.file.name === file.name))) $("reading").reset();
  attempt("Reading the columns…", (signal) => open(files, signal));
}

async function answer(signal) {
  const objection = choices.objection(parts);
  if (objection) throw new Problem(objection);
  const request = choices.request(parts);
  const slides = choices.question() === "score" && $("task").value === "binary" && !$("threshold").disabled;
  chosenCut = null;
  if (slides) {
    const report = await askJson(request, [["max_points", slider.POINTS]], signal);
    slider.setUp(report, report.threshold);
  } else if (choices.question() === "threshold") {
    chosenCut = (await askJson(request, [["max_points", 0]], signal)).report?.shortest_threshold;
  }
  await showDocument(signal);
  $("cut").hidden = !slides;
  $("result").scrollIntoView();
}

async function showDocument(signal) {
  const [request, asked] = [choices.request(parts), command()];
  const html = await ask(request, [["format", "html"]], signal);
  // Only the body is parsed: the document's own <style> is what this page's policy forbids.
  const report = new DOMParser().parseFromString(html.slice(html.indexOf("<body>")), "text/html").querySelector(".report");
  for (const item of report.querySelectorAll(".answer p, .warnings li, .note")) {
    item.textContent = choices.inScreenWords(item.textContent);
  }
  $("report").replaceChildren(...report.childNodes);
  if (shown) URL.revokeObjectURL(shown.address);
  shown = { command: asked, address: URL.createObjectURL(new Blob([html], { type: "text/html" })) };
  $("result").hidden = false;
  refresh();
}

function changed() {
  stop();
  // Its stops were for the earlier choices.
  if (shown?.command !== command()) $("cut").hidden = true;
  refresh();
}

$("slider").addEventListener("input", () => {
  stop();
  $("threshold").value = slider.show();
  refresh();
  const settle = async (signal) => {
    const report = await askJson(choices.request(parts), [["max_points", 0]], signal);
    $("threshold").value = slider.show(report.shortest_threshold);
    refresh();
    await showDocument(signal);
  };
  settling = setTimeout(() => attempt("", settle), SETTLE_MS);
});
$("use-cut").addEventListener("click", () => {
  $("choices").elements.question.value = "score";
  $("y_pred").value = "";
  $("threshold").value = chosenCut;
  changed();
  attempt("Working…", answer);
});
$("file").addEventListener("change", ({ target }) => {
  choose([...target.files]);
  // Or choosing the same file again would go unnoticed.
  target.value = "";
});
$("example").addEventListener("click", () => {
  $("reading").reset();
  attempt("Reading the columns…", async (signal) => {
    const { text } = await fetchText("static/example.csv", { signal });
    await open([new File([text], "example.csv")], signal, EXAMPLE);
  });
});
$("choices").addEventListener("input", changed);
$("reading").addEventListener("input", () => parts.length && changed());
$("choices").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("Working…", answer);
});
$("recover").addEventListener("submit", (event) => {
  event.preventDefault();
  remedy();
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") choose([...event.dataTransfer.files]);
  });
}
