// Type-ahead. The order depends only on the names, so the same letters always give the same class.

export const folded = (text) => text.trim().toLowerCase().normalize("NFC");
const bare = (text) => folded(text).normalize("NFD").replace(/\p{M}/gu, "");

function rank(name, typed) {
  if (folded(name) === folded(typed)) return 0;
  const [text, query] = [bare(name), bare(typed)];
  const words = text.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
  const pieces = query.split(/\s+/);
  if (text.startsWith(query) || words.join(" ").startsWith(query)) return 1;
  if (pieces.every((piece) => words.some((word) => word.startsWith(piece)))) return 2;
  if (query.length > 1 && words.map((word) => word[0]).join("").startsWith(query)) return 3;
  return pieces.every((piece) => text.includes(piece)) ? 4 : null;
}

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export function matches(names, typed) {
  const ranked = names.map((name) => [rank(name, typed), name]).filter(([place]) => place !== null);
  return ranked.sort(([a, one], [b, other]) => a - b || one.length - other.length || byName(one, other)).map(([, name]) => name);
}
