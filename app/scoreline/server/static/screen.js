// Makes the screen show the state. It reads nothing back from the screen.
import { CONTROLS, arrange, element, offer, remembered, update } from "./controls.js";
import { FIELDS, READING } from "./fields.js";
import { QUESTIONS } from "./questions.js";
import { curlCommand } from "./server.js";
import { positionOf, stopsOf } from "./slider.js";
import { choices, inScreenWords, isAnswered, requestOf, roleOf, state } from "./state.js";

export const $ = (id) => document.getElementById(id);
const ROLES = [["file", "holds rows"], ["model", "holds one model's output"]];
const REMEDIES = { retry: "Try again", file: "Choose it again" };

// Returns the function that draws. `actions` has what the controls that are made here do: enter, setRole and remove.
export function screenFor(actions) {
  const control = remembered((name) => CONTROLS[FIELDS[name].kind](name, (entry) => actions.enter(name, entry), FIELDS[name]));
  const note = remembered((name) => element("p", { id: `${name}-note`, className: "note" }));
  const row = remembered(() => element("div", { className: "row" }));
  // These are held weakly, so that a file or a report that has left the state is freed.
  const [items, reports] = [new WeakMap(), new WeakMap()];
  const madeOnce = (made, key, make) => made.get(key) ?? made.set(key, make()).get(key);

  function showFields(parent, names, now) {
    const shown = names.filter(now.applies);
    const notes = shown.filter((name) => now.field(name).note).map((name) => update(note(name), { textContent: now.field(name).note }));
    arrange(parent, [...shown.map((name) => control(name)(now.field(name), now)), ...notes]);
    return update(parent, { hidden: shown.length === 0 });
  }

  function showChoices(now) {
    const { rows, more, action } = QUESTIONS[now.question];
    showFields($("reading-fields"), Object.keys(READING), now);
    arrange($("fields"), [["question"], ...rows].map((names, index) => showFields(row(index), names, now)));
    showFields($("more-fields"), more, now);
    // What is folded away still changes the answer, so the heading counts it.
    const set = more.filter((name) => now[name] !== undefined).length;
    update($("more-count"), { textContent: set ? `(${set} set)` : "" });
    update($("score"), { textContent: action });
    offer($("known-labels"), now.knownLabels);
  }

  return () => {
    const now = choices();
    const focused = document.activeElement;
    const section = focused?.closest("section");
    const allRead = state.files.length > 0 && state.files.every((part) => part.columns);

    arrange($("files"), state.files.map((part) => showFile(madeOnce(items, part, () => fileItem(part, actions)), part, allRead)));
    $("reading").hidden = state.files.length === 0;
    $("choices").hidden = !allRead;
    showChoices(now);
    showMessages();
    $("result").hidden = !state.answer;
    arrange($("report"), state.answer ? [madeOnce(reports, state.answer, () => reportIn(state.answer.html, now))] : []);
    if (state.answer) showAnswer(now);

    // When the element with the focus goes away, the keyboard goes on from its section, and not from the top.
    if (section && (!focused.isConnected || focused.closest("[hidden]"))) section.focus({ preventScroll: true });
  };
}

function fileItem(part, actions) {
  const { name } = part.file;
  const role = element("select", { ariaLabel: `What ${name} holds`, onchange: () => actions.setRole(part, role.value) });
  const remove = element("button", { type: "button", ariaLabel: `Remove ${name}`, onclick: () => actions.remove(part) }, "Remove");
  return element("li", {}, element("span", {}, name), role, remove);
}

function showFile(item, part, allRead) {
  offer(update(item.querySelector("select"), { hidden: !allRead || state.files.length === 1 }), ROLES, [roleOf(part)]);
  return item;
}

function showMessages() {
  const { problem, status, key } = state;
  $("error").hidden = !problem;
  update($("error-text"), { textContent: problem?.message ?? "" });
  update($("retry"), { hidden: !REMEDIES[problem?.remedy], textContent: REMEDIES[problem?.remedy] ?? "" });
  $("key-form").hidden = key === null;
  update($("status"), { textContent: status });
}

// Only the body is parsed, because this page's policy forbids the document's own <style>.
function reportIn(html, now) {
  const report = new DOMParser().parseFromString(html.slice(html.indexOf("<body>")), "text/html").querySelector(".report");
  for (const item of report.querySelectorAll(".answer p, .warnings li, .note")) {
    item.textContent = inScreenWords(item.textContent, now).message;
  }
  return element("div", { className: "report" }, ...report.childNodes);
}

function showAnswer(now) {
  const { json, address, name } = state.answer;
  const { slider, next } = QUESTIONS[now.question];
  const current = isAnswered(now);
  $("stale").hidden = current;
  $("report").classList.toggle("stale", !current);
  if (current) update($("download"), { href: address, download: name });
  else $("download").removeAttribute("href");
  update($("next"), { hidden: !(current && next?.choices(json, now)), textContent: next?.action ?? "" });
  $("example-file").hidden = !state.files.some((part) => part.isExample);
  update($("command"), { textContent: curlCommand(requestOf(now), Boolean(state.key)) });

  // The curve does not depend on the threshold, so the stops hold for as long as the other choices do.
  $("sliding").hidden = !(slider?.(now) && isAnswered(now, "threshold"));
  if (!$("sliding").hidden) showSlider(json, now);
}

function showSlider(report, now) {
  const stops = stopsOf(report);
  const typed = Number.isFinite(now.threshold) ? now.threshold : undefined;
  // With none typed, the server's default holds. The page knows it only from an answer to these very choices.
  const threshold = typed ?? (isAnswered(now) ? report.threshold : undefined);
  const { index, words } = positionOf(stops, threshold);
  const shown = threshold === null ? "none yet" : String(threshold ?? "default");
  update($("slider"), { max: String(stops.length - 1), value: String(index), ariaValueText: shown });
  update($("slider-value"), { textContent: shown });
  update($("live"), { textContent: words });
}
