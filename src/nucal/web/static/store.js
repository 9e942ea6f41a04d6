// The server's state, and the changes on their way to it.

const POLL_MS = 500;
const EAGER_POLL_MS = 60;
const PANEL_POLL_MS = 300;
const PATIENCE_MS = 5000;

// The server keeps each tab's changes apart, for Undo. A copy of a tab inherits its storage, but is another tab.
const isReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (sessionStorage.tab = (isReloaded && sessionStorage.tab) || crypto.getRandomValues(new Uint32Array(2)).join("-"));

export const store = {
  state: null,
  outbox: [], // Changes that are not yet on disk, oldest first. They are sent one at a time.
  fault: null, // The last refusal, with the changes that were given up because of it.
  isLost: false, // Whether nothing listens at the server's address.
  isStalled: false, // Whether a change or a poll has been waiting for too long.
};

const listeners = [];
export const subscribe = (listener) => listeners.push(listener);
export const publish = () => listeners.forEach((listener) => listener());

class Lost extends Error {}
export class Refusal extends Error {}

function lost() {
  throw new Lost("The connection to the server was lost.");
}

export async function request(route, options) {
  const response = await fetch(`api/${route}`, options).catch(lost);
  if ([403, 502, 503, 504].includes(response.status)) lost(); // A proxy answers for a server that is down.
  if (response.ok) return response;
  if (response.status === 400) throw new Refusal((await response.json()).error);
  throw new Error("This is a fault in nucal, which the terminal shows in full. Please report it.");
}

const exchange = async (route, options) => (await request(route, options)).json().catch(lost);
export const ask = (route, given) => exchange(`${route}?${new URLSearchParams({ ...given, tab })}`);

/** Pass each of these parts of Progress to `take`, with its last result, until it is fresh or `isWanted` no more. */
export async function panels(parts, given, take, isWanted = () => true) {
  while (parts.length && isWanted()) {
    const replies = await ask("progress", { ...given, parts: parts.join(" ") });
    if (!isWanted()) return;
    for (const part of parts) take(part, replies[part]);
    parts = parts.filter((part) => !replies[part].isFresh);
    if (parts.length) await new Promise((resolve) => setTimeout(resolve, PANEL_POLL_MS));
  }
}

const waits = new Set();

/** Wait for an answer that should come at once. It is never given up, since a change may yet be saved. */
function watched(answer) {
  const wait = { since: performance.now() };
  waits.add(wait);
  return answer.finally(() => waits.delete(wait));
}

setInterval(() => {
  const isStalled = [...waits].some(({ since }) => performance.now() - since > PATIENCE_MS);
  if (isStalled === store.isStalled) return;
  store.isStalled = isStalled;
  publish();
}, POLL_MS);

/** Send a change after those before it. Resolves to the new state, or to null if the change was not saved. */
export function change(route, body = {}) {
  return new Promise((resolve) => {
    store.outbox.push({ route, body: { ...body, tab, start: store.state.start }, resolve });
    publish();
    if (store.outbox.length === 1) setTimeout(drain); // Painting the next row comes first.
  });
}

async function drain() {
  const { route, body } = store.outbox[0];
  let settled, state = null;
  try {
    store.state = state = await watched(exchange(route, { method: "POST", body: JSON.stringify(body) }));
    settled = store.outbox.splice(0, 1);
  } catch (error) {
    // Later changes were made in the belief that this one held.
    settled = store.outbox.splice(0);
    store.fault = { message: error.message, unsaved: settled };
    store.isLost = error instanceof Lost;
  }
  if (store.outbox.length) drain();
  settled.forEach(({ resolve }) => resolve(state));
  queueMicrotask(publish); // After those who waited have had their turn.
}

/** Keep up with the worker, other tabs and the file. */
export async function poll() {
  const before = store.state;
  try {
    const state = store.outbox.length ? null : await watched(ask("state", { known: before?.trouble || store.isLost ? "" : (before?.version ?? "") }));
    const isNews = state && store.state === before && !store.outbox.length;
    if (isNews) store.state = state;
    if (isNews || store.isLost) {
      store.isLost = false;
      publish();
    }
  } catch (error) {
    if (!(error instanceof Lost)) store.fault = { message: error.message, unsaved: [] };
    store.isLost = error instanceof Lost;
    publish();
  }
  const { upcoming, isLast, trouble, team } = store.state ?? {};
  const isShort = upcoming?.length < 2 && !isLast && !team && !trouble && !store.isLost;
  setTimeout(poll, isShort ? EAGER_POLL_MS : POLL_MS);
}
