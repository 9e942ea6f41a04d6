// The labelling view. An answer always goes to the row that is on show at that moment.

import { drawCard, pictureAddress } from "./card.js";
import { choicePad } from "./choices.js";
import { $, counted, el, fill, inWords, offerTyping, redraw, toast } from "./dom.js";
import { fieldPad } from "./fields.js";
import { ask, change, store } from "./store.js";

const QUESTIONS = { classes: "Which class?", tags: "Which tags?", numbers: "What value?", properties: "What values?" };
const SWAP_MS = 500; // After another tab takes the row away, a key was probably meant for that row.
const BOUNCE_MS = 150; // A second click so soon is half of a double click.

let card = null; // On show.
let pad = null;
let padShape = "";
let visit = null; // Rows that were opened from a list: {cards, place, from, title}.
let isOurMove = false;
let deafUntil = 0;
let answeredAt = -Infinity;
let verdict = { labelled: null, isAsked: false, found: null };

/** Show rows from a list in place of the model's picks, and return to that list afterwards. */
export function open(cards, from, title) {
  visit = { cards, place: 0, from, title };
  location.hash = "label";
}

export function enter() {
  isOurMove = true;
  draw();
  offerTyping(pad.box());
}

export function leave() {
  visit = card = null;
}

function nextCard() {
  const { outbox, state } = store;
  if (outbox.some(({ route }) => route !== "answer" || state.form.isOpen)) return null; // The controls may change.
  if (visit) return visit.cards[visit.place] ?? null;
  return state.upcoming.find(({ row }) => !outbox.some(({ body }) => body.row === row)) ?? null;
}

function answer(given) {
  if (!card || performance.now() < deafUntil) return;
  const body = { row: card.row, answer: given, was: card.answer, inTurn: !visit };
  [isOurMove, answeredAt] = [true, performance.now()];
  if (visit && ++visit.place >= visit.cards.length) location.hash = visit.from;
  change("answer", body);
}

/** To keep a label is to give it again, which clears it of suspicion. */
function skip() {
  if (visit && card?.answer === null) location.hash = visit.from;
  else answer(card?.answer);
}

export function undo() {
  if (!store.state.canUndo && !store.outbox.length) return toast("There is nothing to undo.");
  if (visit && --visit.place < 0) visit = null;
  isOurMove = true;
  change("undo");
}

export function draw() {
  const { form, upcoming } = store.state;
  const next = nextCard();
  const shape = JSON.stringify([form.kind, form.properties.map(({ name }) => name)]);
  const isNewPad = shape !== padShape;
  if (isNewPad) {
    padShape = shape;
    pad = (["classes", "tags"].includes(form.kind) ? choicePad : fieldPad)(form, answer);
    fill($("#pad"), pad.nodes);
  }
  const isNewRow = next?.row !== card?.row;
  if (isNewRow && card && !isOurMove) {
    deafUntil = performance.now() + SWAP_MS;
    if (!store.fault) toast("The row has changed, because of another tab or an edit to the file.");
  }
  if (isNewRow) $("#card").scrollTop = 0; // Once the page has changed, this would force a layout.
  card = next;
  isOurMove = false;
  $("#pad").disabled = $("#cannot").disabled = $("#skip").disabled = !card;
  if (isNewRow || isNewPad) {
    pad.start(card, form);
    offerTyping(pad.box());
    for (const address of upcoming.map(pictureAddress)) if (address) new Image().src = address;
  } else {
    pad.update(card, form);
  }
  if (card) redraw($("#card"), ($("#card").dataset.row = card.row), () => drawCard(card));
  else drawAbsence();
  drawFrame(form);
}

function drawAbsence() {
  const { isLast, skipped, trouble, rows, labelled } = store.state;
  const isDone = isLast && !store.outbox.length && !visit;
  delete $("#card").dataset.row;
  const again = el("button.primary", { onclick: () => change("ask-skipped") }, el("kbd", "Enter"), "Go through the skipped rows");
  redraw($("#card"), [isDone && [skipped, labelled], trouble], () => isDone
    ? el("div.empty",
        el("h2", skipped ? "Only skipped rows are left" : labelled === rows ? "Every row is labelled" : "No row is left to pick"),
        el("p", skipped ? `You have passed over ${counted(skipped, "row")}.`
          : labelled === rows ? "You can check your labels under Review."
          : "The rest cannot be labelled, or are ruled out by --per-group or --candidates."),
        skipped ? again : el("a.button", { href: "#progress" }, "See the results"))
    : trouble ? el("div.empty", el("h2", "No rows could be picked"), el("p", "The reason is given above. Meanwhile you can label rows from Search."))
    : el("div.empty.waiting", el("span.spinner"), el("h2", "Choosing the next rows"), el("p", "The model is learning from your labels.")));
}

function drawFrame(form) {
  const { trail, canUndo } = store.state;
  redraw($("#question"), QUESTIONS[form.kind]);
  $("#kinds").hidden = !form.canSwitch;
  for (const button of $("#kinds").children) button.ariaPressed = (button.dataset.task === "regression") === (form.kind === "numbers");
  $("#undo").disabled = !canUndo && !store.outbox.length;
  redraw($("#skip span"), visit && card?.answer !== null ? "Keep" : "Skip");
  const unsaved = store.outbox.filter(({ route }) => route === "answer");
  fill($("#trail"), [
    ...trail.map((words) => el("li.saved", el("bdi", words))),
    ...unsaved.map(({ body }) => el("li", el("bdi", `row ${body.row}: ${body.answer === null ? "skipped" : inWords(body.answer)}`))),
  ].slice(-3).reverse());
  drawStrip();
}

function drawStrip() {
  const strip = $("#strip");
  const canStop = !visit && verdict.found?.canStop;
  strip.hidden = !visit && !canStop;
  strip.className = canStop ? "good" : "";
  if (visit) {
    const place = visit.cards.length > 1 && ` · ${Math.min(visit.place + 1, visit.cards.length)} of ${visit.cards.length}`;
    redraw(strip, [visit.title, place, visit.from], () => [el("span", el("bdi", visit.title), place), el("a.button", { href: `#${visit.from}` }, el("kbd", "Esc"), "Back")]);
  } else if (canStop) {
    redraw(strip, verdict.found.sentences[1], (words) => [el("span", words), el("a.button", { href: "#progress" }, "Details")]);
  }
  checkStopping();
}

async function checkStopping() {
  const { find, labelled } = store.state;
  if (!find?.found || verdict.isAsked || verdict.labelled === labelled) return;
  Object.assign(verdict, { isAsked: true, labelled });
  const found = await ask("progress", { part: "search" }).catch(() => null);
  verdict = { labelled, isAsked: false, found };
  drawStrip();
}

export function onKey(event, isTyping) {
  const { key, target } = event;
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey;
  const isOnControl = target.matches("button, a") && (key === "Enter" || key === " ");
  if (isOnControl || isShortcut) return;
  const back = visit && (() => (location.hash = visit.from));
  const action = !isTyping && { ArrowLeft: undo, ArrowRight: skip, "?": () => answer("?"), Escape: back }[key];
  if (action) {
    event.preventDefault();
    if (!event.repeat) action();
  } else if (!card) {
    if (key === "Enter") $("#card button")?.click();
  } else if (key === "PageDown" || key === "PageUp") {
    event.preventDefault();
    $("#card").scrollBy(0, (key === "PageDown" ? 0.8 : -0.8) * $("#card").clientHeight);
  } else if (event.repeat && (key === "Enter" || (!isTyping && key.length === 1))) {
    event.preventDefault(); // A key that is held down must not label rows unseen.
  } else if (pad.onKey(event, isTyping)) {
    event.preventDefault();
  } else if (key.length === 1 && !target.matches("input")) {
    pad.box().focus();
  }
}

for (const button of [$("#undo"), $("#undo-change")]) button.addEventListener("click", undo);
$("#skip").addEventListener("click", skip);
$("#cannot").addEventListener("click", () => answer("?"));
$("#kinds").addEventListener("click", ({ target }) => {
  isOurMove = true;
  if (target.dataset.task) change("switch", { task: target.dataset.task });
});
// A click leaves the focus in the box, so that the keys go on working.
$(".controls").addEventListener("mousedown", (event) => event.target.closest("button, [role=option]") && event.preventDefault());
$(".controls").addEventListener("click", (event) => event.detail > 1 && performance.now() - answeredAt < BOUNCE_MS && event.stopPropagation(), true);
