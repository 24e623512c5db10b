// Draws the fields. A control is made once and then updated in place, so it keeps its focus and its caret.
// Whatever comes from a file is written as text, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Gives `parent` these children. It moves none that is already in order, because a moved element loses the focus.
export function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
  return parent;
}

// Returns a function that makes the thing for a key once, and gives the same one from then on.
export function remembered(make) {
  const made = new Map();
  return (key) => made.get(key) ?? made.set(key, make(key)).get(key);
}

// Writing a value that is already there would move the caret, or make a screen reader say it again.
export function update(target, properties) {
  for (const [name, value] of Object.entries(properties)) if (target[name] !== value) target[name] = value;
  return target;
}

// An option is a value, or a value with its words.
export function offer(select, options, chosen = []) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  const present = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(present) !== JSON.stringify(pairs)) select.replaceChildren(...pairs.map(([value, words]) => new Option(words, value)));
  for (const option of select.options) update(option, { selected: chosen.includes(option.value) });
}

function textBox(properties, suggestsLabels) {
  const input = element("input", { size: 12, autocomplete: "off", autocapitalize: "off", spellcheck: false, ...properties });
  if (suggestsLabels) input.setAttribute("list", "known-labels");
  return input;
}

function labelled(control, show) {
  const words = element("span");
  const label = element("label", {}, words, control);
  return (field, now) => {
    update(words, { textContent: field.label });
    show(field, now);
    return label;
  };
}

// Each of the following makes the control for one kind of field. It reports what the user enters to `enter`, and
// returns a function that brings the control up to date and gives its element.

function typed(name, enter, { kind, suggestsLabels }) {
  const input = textBox({ id: name, className: kind, oninput: () => enter(input.value) }, suggestsLabels);
  // A phone's decimal keypad has no minus sign, and a threshold on raw scores may need one.
  if (kind === "number" && name !== "threshold") input.inputMode = "decimal";
  return labelled(input, (field, now) => update(input, { value: now.entered(name), placeholder: field.placeholder ?? "" }));
}

function option(name, enter, { radios }) {
  if (radios) return radioButtons(name, enter);
  const select = element("select", { id: name, onchange: () => enter(select.value) });
  return labelled(select, (field, now) => offer(select, field.options, [now[name] ?? ""]));
}

function radioButtons(name, enter) {
  const [legend, group] = [element("legend"), element("fieldset", { id: name })];
  const button = remembered((value) =>
    element("label", {}, element("input", { type: "radio", name, value, onchange: () => enter(value) }), " ", element("span")),
  );
  return (field, now) => {
    for (const [value, words] of field.options) {
      update(button(value).firstChild, { checked: value === now[name] });
      update(button(value).lastChild, { textContent: words });
    }
    return arrange(group, [update(legend, { textContent: field.label }), ...field.options.map(([value]) => button(value))]);
  };
}

function columns(name, enter) {
  const chosen = () => [...select.selectedOptions].map(({ value }) => value).filter(Boolean);
  const select = element("select", { id: name, className: "columns", onchange: () => enter(chosen()) });
  return labelled(select, (field, now) => {
    update(select, { multiple: Boolean(field.several) });
    offer(select, [["", "(none)"], ...now.columns.map((column) => column.name)], now[name] ?? [""]);
  });
}

function classes(name, enter) {
  let entered;
  const [legend, row] = [element("legend"), element("div", { className: "row" })];
  const group = element("fieldset", { id: name }, legend, row);
  const box = remembered((column) => {
    const input = textBox({ oninput: () => enter(new Map(entered).set(column, input.value)) }, true);
    return element("label", {}, element("span", {}, column), input);
  });
  return (field, now) => {
    entered = now.entered(name);
    update(legend, { textContent: field.label });
    now.y_score.forEach((column, index) =>
      update(box(column).lastChild, { value: entered.get(column) ?? "", placeholder: now[name]?.[index] ?? "by its name" }),
    );
    arrange(row, now.y_score.map(box));
    return group;
  };
}

function file(name, enter) {
  const input = element("input", { id: name, type: "file", onchange: () => enter(input.files[0] ?? "") });
  const remove = element("button", { id: `${name}-remove`, type: "button", onclick: () => enter("") });
  const group = element("div", { className: "row" });
  const show = labelled(input, (field, now) => now[name] || update(input, { value: "" }));
  return (field, now) =>
    arrange(group, [show(field, now), ...(now[name] ? [update(remove, { textContent: `Remove ${now[name].name}` })] : [])]);
}

export const CONTROLS = { text: typed, number: typed, list: typed, option, columns, classes, file };
