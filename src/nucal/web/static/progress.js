// The progress view. The server makes each panel's figures when asked, and until then a panel shows its last ones.

import { drawSummary } from "./card.js";
import { barList, coloursOf, lineChart, poolMap } from "./charts.js";
import { $, counted, el, fill, inWords, percent, redraw, rounded, toast, whole } from "./dom.js";
import { open } from "./labelling.js";
import { ask, change, panels as askPanels, request, store } from "./store.js";
import { drawPeople, people } from "./team.js";

const section = $("#view-progress");
const choice = { of: "", by: "" }; // The property or tag to show, and the column to estimate by.
const PARTS = ["counts", "search", "accuracy", "agreement", "score", "map", "estimate", "curve"]; // Quickest first.
let drawnFor = null;
let due = new Set(); // The panels that are still to be filled.

const sentences = (lines) => el("div.sentences", lines.map((line) => line && el("p", line)));
const caveats = (lines = []) => lines.map((line) => el("p.caveat", line));
const figure = (value, words) => el("p.figure", value && el("strong", value), el("span", words));
const waiting = () => el("div.empty.waiting", el("span.spinner"), "Working it out");
const panel = (part, title, ...tools) => el("section.panel", { id: `part-${part}` }, el("div.heading", el("h2", title), tools), el("div.content", waiting()));

function picker(name, words, values) {
  const onchange = ({ target }) => {
    choice[name] = target.value;
    load(name === "by" ? ["estimate"] : PARTS);
  };
  return el("label.quiet", `${words} `, el("select", { name, onchange }, values.map((value) => el("option", { value, selected: value === choice[name] ? "" : null }, value || "nothing"))));
}

const askRandom = el("button",
  { title: "Random rows narrow the intervals of the score and the estimates", onclick: async () => (await change("ask-random")) && (store.state.team || (location.hash = "label")) },
  "Label 20 random rows");

const refresh = el("button", { onclick: enter }, "Take in the new answers");
const notes = el("div");
const tuning = el("input", { type: "checkbox" });
const results = el("section.panel.results",
  el("div.heading", el("h2", "Take the results"), download("predictions.csv", "Download predictions"), download("model.nucal", "Download the model")),
  el("label", tuning, "First tune the text model on your labels, which takes some minutes"),
  el("p.quiet", "The predictions are for every row of the pool. To use the model on new rows with the same columns, run:"),
  el("code", "nucal predict new.csv --load model.nucal -o predictions.csv"));

export function draw() {
  const { changes, team } = store.state;
  if (team) drawPeople(team);
  refresh.hidden = !team || drawnFor === changes;
  // A team's labels never stand still, so the panels wait to be asked, unless one says that you can stop.
  if (drawnFor !== changes && (!team || $(".verdict.good", section))) enter();
}

// A chart is drawn for the width that it has, so that its text keeps its size.
const narrow = matchMedia("(max-width: 559px)");
narrow.addEventListener("change", () => section.hidden || enter());

export function leave() {
  due = new Set();
}

export function enter() {
  const { form, find, accuracy, groupings, changes, rows, labelled, warnings, team } = store.state;
  Object.assign(askRandom, { disabled: labelled === rows, hidden: Boolean(accuracy) });
  [drawnFor, refresh.hidden] = [changes, true];
  if (team) drawPeople(team);
  const parts = form.kind === "tags" ? form.classes.map(({ name }) => name) : form.properties.map(({ name }) => name);
  if (!parts.includes(choice.of)) choice.of = parts[0] ?? "";
  const panels = () => [
    team && panel("agreement", "How well do they agree?"),
    find ? panel("search", "The search") : accuracy ? panel("accuracy", "The guarantee") : [panel("score", "How good is the model?"), panel("curve", "Are more labels worth it?")],
    panel("counts", team ? "The labels" : "Your labels"),
    panel("map", "A map of the pool"),
    panel("estimate", "What is in the whole pool?", groupings.length > 0 && picker("by", "Split by", ["", ...groupings])),
  ];
  // A new label leaves the panels in place.
  redraw(section, narrow.matches, () => [el("div.heading.top"), team && people, notes, el("div.panels", panels()), results]);
  redraw($(".heading.top", section), parts, () => [el("h2", "Progress"), parts.length > 0 && picker("of", "Showing", parts), refresh, askRandom]);
  redraw(notes, warnings, caveats);
  load(PARTS);
  $("label", results).hidden = !store.state.canTune;
}

function show(part, { result, error, isFresh }) {
  const make = () => (result ? [DRAWERS[part](result), caveats(result.caveats)] : error ? el("p.empty", error) : waiting());
  redraw($(`#part-${part} .content`), [result, error], make);
  $(`#part-${part}`).ariaBusy = !isFresh;
  if (isFresh) due.delete(part);
}

async function load(parts) {
  const ours = (due = new Set([...due, ...parts].filter((part) => $(`#part-${part}`))));
  for (const part of ours) {
    $(`#part-${part}`).ariaBusy = true;
    if ($(`#part-${part} .verdict.good`)) show(part, {}); // It may be false by now.
  }
  try {
    await askPanels([...ours], { ...choice, ...(store.state.team && { since: drawnFor }) }, show, () => due === ours);
  } catch ({ message }) {
    if (due === ours) for (const part of ours) show(part, { error: message, isFresh: true });
  }
}

function download(name, words) {
  async function onclick({ currentTarget: button }) {
    Object.assign(button, { disabled: true, textContent: "Preparing…" });
    try {
      const href = URL.createObjectURL(await (await request(`download?name=${name}&model=${tuning.checked ? "tuned" : ""}`)).blob());
      el("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch ({ message }) {
      toast(message);
    }
    Object.assign(button, { disabled: false, textContent: words });
  }
  return el("button", { onclick }, words);
}

function score({ curve, sentences: own, skipped }) {
  const holdout = curve.at(-1);
  const [shown, name, guess] = holdout?.metric === "accuracy" ? [percent, "accuracy", "commonest class"] : [rounded, "typical error (RMSE)", "mean"];
  const words = holdout
    ? `${name} on ${counted(holdout.count, "random row")} kept from the model, with a 95% interval of ${holdout.interval.map((end) => shown(end)).join(" to ")}`
    : "There is no honest score until some random rows are labelled.";
  const lines = [{ kind: "measured", name: "On the random rows, with its 95% interval", points: curve.map(({ labels, value }) => [labels, value]), band: curve.map(({ interval }) => interval) }];
  return [
    figure(holdout && shown(holdout.value), words),
    curve.length > 1 && lineChart({ lines, across: "Labels", describe: words, format: shown }),
    sentences([
      holdout && `Always answering the ${guess} gives ${shown(holdout.baseline)}.`,
      ...own,
      skipped > 0 && "Some random rows were skipped. If they are the hard ones the score flatters, so go through the skipped rows under Review.",
    ]),
  ];
}

function curve({ metric, counts, scores, doubled, doubled_interval: range }) {
  const [shown, now, last] = [metric === "accuracy" ? percent : rounded, counts.at(-1), scores.at(-1)];
  const lines = [
    { kind: "measured", name: "On labels left out", points: counts.map((count, place) => [count, scores[place]]) },
    ...(range ? [{ kind: "forecast", name: "Forecast", points: [[now, last], [2 * now, doubled]] }] : []),
  ];
  const left = store.state.rows - store.state.labelled;
  if (!left) return el("p.empty", "Every row is labelled.");
  const [error, later, ...ends] = [last, doubled, ...(range ?? [])].map((value) => (metric === "accuracy" ? 1 - value : value));
  const words = !range ? "Until the model beats guessing, there is no telling whether more labels would help."
    : !error ? "The model gets every label right when it is left out, so more will add little."
    : `${metric === "accuracy" ? "fewer mistakes" : "less error"} is typical after another ${counted(now, "label")}, but anything from next to nothing to ${percent(1 - Math.min(...ends) / error)} is usual`;
  return [
    figure(range && error > 0 && percent(1 - later / error), words),
    lineChart({ lines, across: "Labels", describe: "The score against the number of labels", format: shown }),
    sentences(["Picked rows are the hard ones, so this curve shows the trend and not the score on the pool.", left < now && `The pool has only ${counted(left, "row")} left.`]),
  ];
}

function bestRows(cards) {
  const line = (card, place) => el("tr", { "data-row": card.row, onclick: () => open([card], "progress", `Best rows, number ${place + 1}`) },
    el("th", { scope: "row" }, el("button", `#${card.row}`)), el("td.value", inWords(card.answer)), el("td", el("div", drawSummary(card))));
  return el("table.best-rows",
    el("caption.group", "The best rows so far"),
    el("thead", el("tr", ["Row", "Value", "Contents"].map((title) => el("th", { scope: "col" }, title)))),
    el("tbody", cards.map(line)));
}

function search({ canStop, found, curve, best, sentences: [first, ...rest] }) {
  const steps = curve.flatMap((value, place) => (place && value === curve[place - 1] && place < curve.length - 1 ? [] : [[place + 1, curve[place - 1] ?? (found === null ? value : 0)], [place + 1, value]]));
  const lines = [{ kind: "measured", name: found === null ? "Best so far" : "Found", points: steps }];
  const columns = el("div.columns",
    el("div", found === null ? sentences([first, ...rest]) : [sentences([first]), el(canStop ? "p.verdict.good" : "p.verdict", rest[0]), sentences(rest.slice(1))]),
    el("div", curve.length > 0 && lineChart({ lines, across: "Rows read", describe: "The search against the rows read", leastStep: found === null ? 0 : 1 })));
  return [columns, best?.length > 0 && bestRows(best)];
}

function accuracy({ canStop, sentences: [first, ...rest] }) {
  return [el(canStop ? "p.verdict.good" : "p.verdict", first), sentences(rest)];
}

function agreement({ sentences: lines, disputed }) {
  return [sentences(lines), disputed.length > 0 && el("button", { onclick: () => open(disputed, "progress", "Disputes, the least sure first") }, "Settle the least sure disputes")];
}

function counts({ bars, isMeasured, remarks }) {
  if (!bars.length) return el("p.empty", "Nothing is labelled yet.");
  const colours = coloursOf(bars);
  const sorted = isMeasured ? bars : bars.toSorted((a, b) => b.count - a.count);
  const rows = sorted.map(({ name, count }) => ({ name, value: count, words: whole(count), colour: isMeasured ? "var(--accent)" : colours.get(name) }));
  return [barList(rows), sentences(remarks)];
}

function map(found) {
  const onOpen = async (row) => open((await ask("pool", { query: `#${row}`, start: 0 })).cards, "progress", "A row from the map");
  const key = found.isMeasured ? "Blue is low and orange high." : store.state.form.kind === "tags" ? `Those in colour have the tag ${choice.of}.` : "The colours are those of Your labels.";
  return [poolMap(found, found.isMeasured ? null : coloursOf(found.bars), onOpen), el("p.legend", `Large dots are labelled and small ones predicted; click one to open it. ${key} ${found.caption}`)];
}

function estimate({ rows, total, isMeasured, holdout, isExact, more }) {
  const shown = isMeasured ? (value) => rounded(value, 4) : (value) => percent(value, 1);
  const range = (interval) => interval && interval.map((end) => shown(end)).join(" to ");
  const what = `${isMeasured ? "The mean" : "Each class's share"} in ${choice.by ? "each group" : "the whole pool"}`;
  const how = isExact ? "counted exactly" : holdout ? `from the model, corrected by ${counted(holdout, "random row")}, at 95% confidence` : "as the model guesses. No random row is labelled, so there is no interval";
  const [{ value, interval, name }] = rows;
  return [
    sentences([`${what}, ${how}.${isExact ? "" : " More random rows make it surer."}`]),
    isMeasured && !name
      ? figure(shown(value), `${interval && !isExact ? `with an interval of ${range(interval)}; ` : ""}the total is ${isExact ? "" : "about "}${shown(total)}`)
      : barList(rows.map((row) => ({ ...row, colour: "var(--wash-strong)", words: el("b", shown(row.value)), range: !isExact && holdout > 0 && `(${range(row.interval) || "no interval"})` }))),
    more > 0 && sentences([`Another ${whole(more)} are left out here. The command nucal estimate lists them all.`]),
  ];
}

const DRAWERS = { score, curve, search, accuracy, agreement, counts, map, estimate };
