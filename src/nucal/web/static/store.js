// The server's state, and the changes on their way to it.

const POLL_MS = 500;
const EAGER_POLL_MS = 60;

export const store = {
  state: null,
  outbox: [], // Changes that are not yet on disk, oldest first. They are sent one at a time.
  fault: null, // The last refusal, with the changes that were given up because of it.
  isLost: false,
};

const listeners = [];
export const subscribe = (listener) => listeners.push(listener);
export const publish = () => listeners.forEach((listener) => listener());

class Lost extends Error {}

export async function request(route, options) {
  const response = await fetch(`api/${route}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Lost("The server does not answer.");
  if (response.ok) return response;
  if (response.status === 400) throw new Error((await response.json()).error);
  throw new Error("This is a fault in nucal, which the terminal shows in full. Please report it.");
}

export async function ask(route, given) {
  return (await request(`${route}?${new URLSearchParams(given)}`)).json();
}

/** Send a change after those before it. Resolves to whether it was saved. */
export function change(route, body = {}) {
  return new Promise((resolve) => {
    store.outbox.push({ route, body, resolve });
    publish();
    if (store.outbox.length === 1) setTimeout(drain); // Painting the next row comes first.
  });
}

async function drain() {
  const { route, body } = store.outbox[0];
  let settled, isSaved = true;
  try {
    store.state = await (await request(route, { method: "POST", body: JSON.stringify(body) })).json();
    settled = store.outbox.splice(0, 1);
  } catch (error) {
    // Later changes were made in the belief that this one held.
    [settled, isSaved] = [store.outbox.splice(0), false];
    store.fault = { message: error.message, unsaved: settled };
    store.isLost = error instanceof Lost;
  }
  if (store.outbox.length) drain();
  settled.forEach(({ resolve }) => resolve(isSaved));
  publish();
}

/** Keep up with the worker, other tabs and the file. */
export async function poll() {
  const before = store.state;
  try {
    const state = store.outbox.length ? null : await ask("state", { known: before?.trouble ? "" : (before?.version ?? "") });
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
  const { upcoming, isLast, trouble } = store.state ?? {};
  const isShort = upcoming?.length < 2 && !isLast && !trouble && !store.isLost;
  setTimeout(poll, isShort ? EAGER_POLL_MS : POLL_MS);
}
