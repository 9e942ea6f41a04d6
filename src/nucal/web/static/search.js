// Searching the pool, to label an example of a class.

import { $, counted } from "./dom.js";
import { open } from "./labelling.js";
import { listing } from "./listing.js";

export const { enter, draw, onKey } = listing($("#view-search"), {
  route: "pool",
  given: () => ({}),
  describe: ({ total }, query) =>
    total ? `${counted(total, "row")}${query ? " with these words" : ""}. Open one to label it.` : "No row has all of these words.",
  onOpen: (card) => open([card], "search", "A row that you looked up"),
});
