// The controls for a number, and for several properties: a box for each.

import { BLIND, history } from "./choices.js";
import { el, fill, redraw, rounded } from "./dom.js";

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** Return typed text as a plain number, or null. 1,234 could mean either of two, and so is refused. */
function asNumber(typed) {
  const text = typed.replace("−", "-");
  const plain = /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", ".");
  return NUMBER.test(plain) && Number.isFinite(+plain) ? plain : null;
}

export function fieldPad(form, submit) {
  const isSingle = form.kind === "numbers";
  const specsOf = ({ properties }) => (isSingle ? [{ name: "Value", isNumber: true, classes: [] }] : properties);
  const fields = specsOf(form).map(({ name }, place) => {
    const box = el("input", { id: place ? `box-${place}` : "box", list: `names-${place}`, "aria-describedby": "note", autocomplete: "off", spellcheck: "false", oninput: touch, onpointerdown: touch });
    const guess = el("button.guess", { tabindex: -1, onclick: () => takeGuess(fields[place]) });
    const names = el("datalist", { id: `names-${place}` });
    return { name, box, guess, names, node: el("div.field", el("label", { for: box.id }, name), box, guess, names) };
  });
  const note = el("p.note", { id: "note", role: "status" });
  let card;

  /** Until a former answer is touched, the arrow keys go on undoing and skipping. */
  function touch({ target }) {
    target.defaultValue = "";
    complain(null);
  }

  function start(newCard, newForm) {
    const former = newCard?.answer ?? newCard?.withdrawn;
    for (const field of fields) {
      field.box.value = field.box.defaultValue = former && former !== "?" ? (isSingle ? former : (former[field.name] ?? "")) : "";
      field.hint = null;
    }
    update(newCard, newForm);
    complain(null);
    fields[0].box.setSelectionRange(0, fields[0].box.value.length);
  }

  function update(newCard, newForm) {
    card = newCard;
    specsOf(newForm).forEach(({ isNumber, classes }, place) => {
      const field = fields[place];
      const hint = (field.hint ??= isSingle ? card?.hint : card?.hint?.properties[field.name]);
      field.isNumber = isNumber;
      field.box.placeholder = isSingle ? "Type a number" : "";
      field.box.inputMode = isNumber ? "decimal" : "text";
      redraw(field.names, classes, () => classes.map((value) => el("option", { value })));
      field.suggestion = hint && (hint.ranked ? hint.ranked[0][0] : rounded(hint.value, 4));
      field.guess.disabled = !hint;
      redraw(field.guess, hint, () => hint && [el("kbd", "↑"), el("span", "The model expects ", el("b", field.suggestion), hint.std ? ` ± ${rounded(hint.std, 2)}` : "")]);
    });
  }

  function takeGuess({ box, suggestion }) {
    if (suggestion) box.value = suggestion;
    box.focus();
  }

  function complain(field, words) {
    for (const other of fields) other.box.ariaInvalid = other === field;
    note.classList.toggle("bad", Boolean(field));
    const usual = isSingle ? "" : "Enter moves on. A value may stay blank.";
    fill(note, words ?? (card && (history(card) ?? (card.isBlind ? BLIND : usual))));
    field?.box.focus();
  }

  function save() {
    const filled = fields.filter(({ box }) => box.value.trim());
    const values = filled.map(({ box, isNumber }) => (isNumber ? asNumber(box.value.trim()) : box.value.trim()));
    if (!filled.length) return complain(fields[0], "Type a value, or skip this row.");
    if (values.includes(null)) return complain(filled[values.indexOf(null)], "Write a plain number, as in 1234, 0.5 or 1e-3.");
    submit(isSingle ? values[0] : Object.fromEntries(filled.map(({ name }, place) => [name, values[place]])));
  }

  function onKey({ key, target, shiftKey }) {
    const place = Math.max(fields.findIndex(({ box }) => box === target), 0);
    if (key === "ArrowUp" && fields[place].suggestion) takeGuess(fields[place]);
    else if (key === "Escape") fields[place].box.value = "";
    else if (key !== "Enter") return false;
    else if (place + 1 < fields.length && !shiftKey) fields[place + 1].box.focus();
    else save();
    return true;
  }

  const nodes = [el("div.fields", fields.map(({ node }) => node)), note, el("button.primary", { onclick: save }, el("kbd", isSingle ? "Enter" : "Shift Enter"), "Save")];
  return { nodes, box: () => fields[0].box, start, update, onKey };
}
