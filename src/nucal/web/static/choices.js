// The controls for classes and for tags: a digit for each of a few, and type-ahead over all.

import { counted, el, inWords, isTouch, percent, redraw, toast } from "./dom.js";
import { byName, folded, matches } from "./matching.js";

const MOST_KEYS = 10;
const SHORTLIST = 6;
const STRAY_MS = 250; // An Enter so soon after a key or a name belongs to the row before.

export const BLIND = "Some rows get no suggestion, to keep the score honest.";

/** Return what to say of a row that has, or had, an answer. */
export function history(card) {
  if (card.doubt) return ["You said ", el("b", inWords(card.answer)), ". The model expects ", el("b", card.doubt), "."];
  if (card.answer !== null) return ["You said ", el("b", inWords(card.answer)), "."];
  return card.withdrawn ? ["You had said ", el("b", inWords(card.withdrawn)), "."] : null;
}

export function choicePad({ kind }, submit) {
  const isTags = kind === "tags";
  const noun = isTags ? "tag" : "class";
  const box = el("input", {
    id: "box", role: "combobox", "aria-label": `Find or add a ${noun}`, "aria-controls": "options", "aria-expanded": "true",
    "aria-describedby": "note", autocomplete: "off", autocapitalize: "off", spellcheck: "false",
    oninput: () => typed(0), onpointerdown: () => setLiteral(true),
  });
  const note = el("p.note", { id: "note" });
  const parts = [el("div", { role: "group" }), el("div", { role: "group" })]; // What suits this row, and then every class.
  const list = el("div.options", { id: "options", role: "listbox", "aria-label": `${noun} to give`, "aria-multiselectable": isTags, tabindex: -1 }, parts);
  const done = isTags && el("button.primary", { onclick: saveTags });
  const buttons = isTags && el("div.saving", el("button", { onclick: () => submit([]) }, el("kbd", "-"), "No tags"), done);
  let card, form, hint, shortlist, chosen, options, cursor;
  let strayUntil = 0;

  const names = () => [...new Set([...form.classes.map(({ name }) => name), ...chosen])];
  const hasMany = () => form.classes.length > MOST_KEYS;
  const chances = () => new Map((hint?.ranked ?? []).filter(([name]) => form.classes.some((known) => known.name === name)));
  const suggested = () => [...chances()].filter(([, chance], place) => (isTags ? chance >= 0.5 : place === 0)).map(([name]) => name);
  const tagsToSave = () => (chosen.size || chosen.isTouched ? [...chosen] : suggested());

  function start(newCard, newForm) {
    if (form && !hasMany() && newForm.classes.length > MOST_KEYS) announceMany();
    [card, form, hint, shortlist] = [newCard, newForm, newCard?.hint, null];
    const former = card?.answer ?? card?.withdrawn;
    chosen = Object.assign(new Set(Array.isArray(former) ? former : []), { isTouched: Array.isArray(former) });
    rewind();
  }

  /** What a key means stays as it is while a row is on show, whatever the model learns meanwhile. */
  function update(newCard, newForm) {
    if (!hasMany() && newForm.classes.length > MOST_KEYS) announceMany();
    form = newForm;
    if (!hasMany() && !hint) [card, hint] = [newCard, newCard?.hint];
    draw();
  }

  function announceMany() {
    toast(`With more than ten to choose from, the digits now stand for the likeliest ${isTags ? "tags" : "classes"}.`);
  }

  function setLiteral(isLiteral) {
    box.toggleAttribute("data-is-literal", isLiteral);
    draw();
  }

  function clear() {
    if (box.value) box.value = "";
    cursor = -1;
    setLiteral(false);
  }

  function rewind() {
    list.scrollTop = 0;
    clear();
  }

  function typed(place) {
    cursor = box.value.trim() ? place : -1;
    list.scrollTop = 0;
    draw();
  }

  function groups() {
    const query = box.value.trim();
    if (query) {
      const found = matches(names(), query).map((name) => ({ name }));
      const isKnown = found.length && folded(found[0].name) === folded(query);
      const fresh = isKnown ? [] : [{ name: query, isNew: true }];
      // 1 is not short for 12, and a first label may be any number.
      return [["", /^[-+.\d]+$/.test(query) ? [...fresh, ...found] : [...found, ...fresh]]];
    }
    const keys = new Map(form.classes.map(({ name, key }) => [name, key]));
    if (!hasMany()) {
      const place = (name) => (keys.get(name) ? "1234567890".indexOf(keys.get(name)) : MOST_KEYS);
      const inOrder = names().every((name) => /^\d+$/.test(name)) ? byName : (a, b) => place(a) - place(b);
      return [["", names().sort(inOrder).map((name) => ({ name, key: keys.get(name) }))]];
    }
    const commonest = form.classes.toSorted((a, b) => b.count - a.count).map(({ name }) => name);
    const atIssue = [card?.answer, card?.doubt].flat().filter((name) => keys.has(name));
    shortlist ??= [...new Set([...atIssue, ...(hint ? chances().keys() : commonest)])].slice(0, SHORTLIST);
    const keyed = shortlist.filter((name) => keys.has(name)).map((name, place) => ({ name, key: !form.digitsAreText && String(place + 1) }));
    return [[hint ? "Likeliest" : atIssue.length ? "Shortlist" : "Most used", keyed], ["A to Z", names().sort(byName).map((name) => ({ name, isPlain: true }))]];
  }

  function draw() {
    const sections = groups();
    options = sections.flatMap(([, members]) => members);
    box.placeholder = "isLiteral" in box.dataset ? "Type a name, digits too" : form.classes.length ? `Type to find or add a ${noun}` : form.isOpen ? "Type a class or a number" : `Type the first ${noun}`;
    list.classList.toggle("few", form.classes.length <= SHORTLIST);
    list.classList.toggle("many", hasMany());
    list.style.setProperty("--lines", Math.ceil(form.classes.length / 2));
    const [likely, best] = [chances(), chosen.isTouched ? [] : suggested()];
    parts[1].hidden = sections.length < 2;
    sections.forEach(([title, members], place) => redraw(parts[place], [title, members.map((option) => lookOf(option, likely, best))], drawPart));
    box.setAttribute("aria-activedescendant", cursor < 0 ? "" : `option-${cursor}`);
    const usual = card?.isBlind ? BLIND : best.length && !box.value && !isTouch() ? "Enter accepts the model's suggestion." : "";
    redraw(note, [card?.answer, card?.doubt, card?.withdrawn, usual], () => card && (history(card) ?? usual));
    if (!isTags) return;
    done.disabled = !chosen.isTouched && !best.length;
    redraw(done, chosen.isTouched ? `Save ${counted(chosen.size, "tag")}` : best.length ? "Accept the suggestion" : "Save", (words) => [el("kbd", "Enter"), words]);
  }

  function lookOf(option, likely, best) {
    const { name, isNew, isPlain } = option;
    const place = options.indexOf(option);
    const chance = isPlain || box.value ? undefined : likely.get(name);
    const isBest = chance !== undefined && best.includes(name);
    const isOn = isTags ? chosen.has(name) : name === card?.answer;
    const enterKey = place === cursor || (isBest && cursor < 0 && !isTags) ? "Enter" : isNew && "Shift Enter";
    return { ...option, place, chance, isBest, isOn, enterKey, isAtCursor: place === cursor };
  }

  function drawPart([title, looks]) {
    if (!options.length) return el("p.first", `Type a name and press Enter. Each ${noun} then gets a key of its own.`);
    return [title && el("p.group", { role: "presentation" }, title), looks.map(drawOption)];
  }

  function drawOption({ name, key, isNew, place, chance, isBest, isOn, enterKey, isAtCursor }) {
    return el(`div.option${isAtCursor ? ".cursor" : ""}${isBest ? ".best" : ""}`,
      { id: `option-${place}`, role: "option", "aria-selected": isOn, "aria-keyshortcuts": key || null, onclick: () => choose(name) },
      key && el("kbd", key),
      el("span.name", isNew && !(form.isOpen && /^[-+.\d]+$/.test(name)) && el("span.quiet", `New ${noun} `), el("bdi", name.split(/(?<=_)/).map((part) => [part, el("wbr")]))),
      isOn && el("span.tick", "✓"),
      enterKey && el("kbd", enterKey),
      chance >= 0.005 && el("span.chance", { "--chance": chance }, percent(Math.min(chance, 0.99))));
  }

  function choose(name) {
    if (!isTags) {
      strayUntil = performance.now() + STRAY_MS;
      return submit(name);
    }
    for (const tag of name.split(";").map((part) => part.trim()).filter(Boolean)) if (!chosen.delete(tag)) chosen.add(tag);
    chosen.isTouched = true;
    clear();
  }

  function saveTags() {
    strayUntil = chosen.isTouched ? performance.now() + STRAY_MS : 0;
    submit(tagsToSave());
  }

  function onEnter({ shiftKey }) {
    if (shiftKey && box.value.trim()) choose(box.value.trim());
    else if (options[cursor]) choose(options[cursor].name);
    else if (chosen.isTouched) saveTags();
    else if (suggested().length && performance.now() > strayUntil) submit(isTags ? suggested() : suggested()[0]);
  }

  /** Return whether the key was used. */
  function onKey(event, isTyping) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const keyed = !isTyping && options.find(({ key }) => key === event.key);
    if (keyed) choose(keyed.name);
    else if (event.key === "Enter") onEnter(event);
    else if (event.key === "Escape") rewind();
    else if (event.key === "-" && isTags && !isTyping) submit([]);
    else if (event.key === " " && !isTyping) {
      box.focus();
      setLiteral(true);
    } else if (step && options.length) {
      cursor = Math.min(Math.max(cursor + step, 0), options.length - 1);
      draw();
      list.querySelector(".cursor").scrollIntoView({ block: "nearest" });
    } else return false;
    return true;
  }

  return { nodes: [box, note, list, buttons], box: () => box, start, update, onKey };
}
