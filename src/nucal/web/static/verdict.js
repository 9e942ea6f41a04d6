// Whether the user can stop. Any change may make that false, so a verdict holds only for the labels that it was given for.

import { counted } from "./dom.js";
import { panels, publish, store, subscribe } from "./store.js";

let search = { changes: null, words: null }; // What the stopping rule last said, if that was to stop.
let isAsked = false;
const IN_DOUBT = { words: "Checking again whether you can stop…" };

/** Return what to say of stopping, if anything: {words, canStop}, and on the way to a guarantee the share that is `done`. */
export function verdict() {
  const { accuracy, isGuaranteed, labelled, labelsNeeded, changes } = store.state;
  const goal = `${+(100 * accuracy).toFixed(4)}%`;
  const words = isGuaranteed ? `You can stop: at least ${goal} of the final labels are right, at 95% confidence.` : search.words;
  if (words) return !store.outbox.length && (isGuaranteed || search.changes === changes) ? { words, canStop: true } : IN_DOUBT;
  if (!accuracy) return null;
  if (!labelsNeeded) return { words: `Label on, until ${goal} can be shown to be right.` };
  const left = Math.max(labelsNeeded - labelled, 1);
  return { words: `About ${counted(left, "more check")} to show that ${goal} are right.`, done: labelled / (labelled + left) };
}

subscribe(async () => {
  const { find, changes } = store.state ?? {};
  if (isAsked || search.changes === changes || !(find?.found || search.words) || store.isLost) return;
  isAsked = true;
  let found = null;
  await panels(["search"], {}, (_, { result }) => (found = result)).catch(() => (found = null));
  search = { changes, words: found?.canStop ? found.sentences[1] : null };
  isAsked = false;
  publish();
});
