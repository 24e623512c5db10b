// All that the page knows is in `state`, in this tab's memory. The screen and the request are both derived from it.
import { FIELDS, READING, TASKS } from "./fields.js";
import { QUESTIONS } from "./questions.js";

export const state = {
  // Each is { file, columns, role }. `columns` is set once the file is read, and `role` only if the user chose it.
  files: [],
  // What the user entered, by the field's slot. An entry stays while its field does not apply.
  entries: {},
  // The files that the entries were made for, to tell whether new ones are related.
  enteredFor: [],
  // The answer on screen: { request, html, json, address, name }. It is only ever replaced whole.
  answer: null,
  // What is being done, and what went wrong last: { message, remedy, fields, retry }.
  status: "",
  problem: null,
  // The API key is null until the server asks for one.
  key: null,
};

export const columnNames = ({ columns }) => JSON.stringify(columns?.map(({ name }) => name));

// Files with the first one's columns are more of its rows. Others are likely to be models' outputs.
export function roleOf(part) {
  if (state.files.length === 1) return "file";
  return part.role ?? (columnNames(part) === columnNames(state.files[0]) ? "file" : "model");
}

// In many countries a phone's keypad has only the comma. 1,000 could be a thousand, so it is not read at all.
function readNumber(entry, { percent }) {
  const digits = (percent ? entry.replace(/%\s*$/, "") : entry).trim();
  return digits ? Number(digits.replace(/^(?!-?[1-9]\d{0,2},\d{3}$)(-?\d*),(\d+)$/, "$1.$2")) : undefined;
}

// Commas separate the values, except between double quotes.
function readList(entry) {
  const values = [...entry.matchAll(/\s*"([^"]*)"\s*(?=,|$)|[^,]+/g)].map(([whole, quoted]) => quoted ?? whole.trim());
  return [...new Set(values.filter(Boolean))];
}

// The server matches score columns to classes by name. Once the user names one class, all must be sent, so each
// of the others gets the longest known label that its column's name ends in.
function readClasses(typed, field, now) {
  if (!now.y_score.some((column) => typed.get(column))) return [];
  const longestFirst = now.knownLabels.toSorted((a, b) => b.length - a.length);
  return now.y_score.map((column) => typed.get(column) || (longestFirst.find((label) => column.endsWith(label)) ?? column));
}

// For each kind of field: its entry when it is empty, and how an entry is read.
const KINDS = {
  text: { empty: "", read: (entry) => entry },
  file: { empty: "", read: (entry) => entry },
  number: { empty: "", read: readNumber },
  list: { empty: "", read: readList },
  classes: { empty: new Map(), read: readClasses },
  option: {
    read(entry, field) {
      const values = field.options.map((each) => [each].flat()[0]);
      return values.includes(entry) ? entry : values[0];
    },
  },
  columns: {
    empty: [],
    read: (entry, field, now) =>
      entry.filter((name) => now.columns.some((column) => column.name === name)).slice(0, field.several ? undefined : 1),
  },
};

// Returns the choices in force. `now.y_score` is that field's value, or undefined if it is empty or does not apply.
// Each value is worked out when it is first read, so fields may depend on each other in any order.
export function choices(entries = state.entries) {
  const columns = new Map();
  for (const column of state.files.flatMap((part) => part.columns ?? [])) {
    if (!columns.has(column.name)) columns.set(column.name, column);
  }
  const now = {
    columns: [...columns.values()],
    modelFiles: state.files.filter((part) => roleOf(part) === "model").length,
    get knownLabels() {
      return columns.get(now.y_true?.[0])?.values ?? [];
    },
    // A field's declaration, in which reading a property that is a function gives its result.
    field: (name) =>
      new Proxy(
        { when: true, slot: name, parameter: name, ...FIELDS[name] },
        { get: (field, key) => (typeof field[key] === "function" ? field[key](now) : field[key]) },
      ),
    applies: (name) => isAsked(name) && Boolean(now.field(name).when),
    entered: (name) => entries[now.field(name).slot] ?? now.field(name).initial ?? KINDS[FIELDS[name].kind].empty,
  };
  const isAsked = (name) => {
    if (name in READING || name === "question" || name === "task") return true;
    const { rows, more } = QUESTIONS[now.question];
    return [...rows.flat(), ...more].includes(name);
  };
  const valueOf = (name) => {
    const value = now.applies(name) ? KINDS[FIELDS[name].kind].read(now.entered(name), now.field(name), now) : undefined;
    return value?.length === 0 ? undefined : value;
  };
  for (const name of Object.keys(FIELDS)) {
    const get = () => Object.defineProperty(now, name, { value: valueOf(name) })[name];
    Object.defineProperty(now, name, { get, configurable: true });
  }
  return now;
}

export function queryOf(now, fields) {
  const sent = Object.keys(fields).filter((name) => now[name] !== undefined && now.field(name).parameter);
  return sent.flatMap((name) => [now[name]].flat().map((value) => [now.field(name).parameter, String(value)]));
}

export function requestOf(now) {
  const { route, spec, query = [] } = QUESTIONS[now.question];
  const attached = Object.keys(FIELDS).filter((name) => FIELDS[name].kind === "file" && now[name]);
  return {
    path: `v1/${now.task}${route}/file`,
    query: [...queryOf(now, FIELDS), ...query],
    spec: spec?.(now) ?? {},
    parts: [
      ...state.files.map((part) => ({ role: roleOf(part), file: part.file })),
      ...attached.map((name) => ({ role: name, file: now[name], inField: true })),
    ],
  };
}

// Whether the answer on screen is for these choices, apart from one parameter if that is given.
export function isAnswered(now, apartFrom) {
  const spelt = (request) => JSON.stringify({ ...request, query: request.query.filter(([name]) => name !== apartFrom) });
  const [answered, asked] = [state.answer?.request, requestOf(now)];
  // All files look alike in JSON, so they are compared apart.
  return Boolean(answered) && spelt(answered) === spelt(asked) && asked.parts.every(({ file }, index) => file === answered.parts[index].file);
}

// Says why the choices cannot be sent, as { message, fields }, or returns null.
export function objectionTo(now) {
  for (const name of Object.keys(FIELDS).filter((each) => FIELDS[each].kind === "number" && now.applies(each))) {
    const [value, { label, example, percent, required }] = [now[name], now.field(name)];
    if (value === undefined ? !required : Number.isFinite(value) && (!percent || (value >= 0 && value <= 100))) continue;
    const form = percent ? "a number from 0 to 100" : "a plain number";
    return { message: `Type “${label}” as ${form}, such as ${example}.`, fields: [name] };
  }
  const message = QUESTIONS[now.question].objection?.(now);
  return message ? { message, fields: [] } : null;
}

// The server's errors name parameters in backticks, and its documents in curly quotes. This gives them and the tasks
// their names on the screen, and lists the fields that were named. Users' values, in straight quotes, stay.
export function inScreenWords(text, now) {
  const fields = [];
  const message = text.replace(/"(?:[^"\\]|\\.)*"|[`“]([^`”]*)[`”]|task (\w+)/g, (whole, parameter, task) => {
    if (task) return Object.hasOwn(TASKS, task) ? `task “${TASKS[task]}”` : whole;
    if (parameter === undefined) return whole;
    const matches = Object.keys(FIELDS).filter((name) => [name, FIELDS[name].parameter, FIELDS[name].standsFor].flat().includes(parameter));
    const name = matches.find(now.applies) ?? matches[0];
    if (name) fields.push(name);
    return `“${(name && now.field(name).label) ?? parameter}”`;
  });
  return { message, fields };
}
