// Builds elements. A child that is a string becomes a text node, and so is never read as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `el("td.number", {title}, "5")`. The attributes may be left out, and empty children are dropped. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** `state` is one of the API's fixed words, which the style sheet has colours for. */
export const pill = (state) => el("span.pill", { "data-state": state }, state.replace("_", " "));

export const card = (title, note, ...body) => el("section.card", el("h3", title, note && el("small", note)), body);

/** A heading that begins with `#` is that of a column of numbers. */
export function table(headings, rows) {
  const kind = (column) => (headings[column].startsWith("#") ? ".number" : "");
  const head = headings.map((text, column) => el(`th${kind(column)}`, { scope: "col" }, text.replace("#", "")));
  const body = rows.map((cells) => el("tr", cells.map((cell, column) => el(`td${kind(column)}`, [cell]))));
  return el("div.scroll", el("table", el("thead", el("tr", head)), el("tbody", body)));
}

export const facts = (pairs) =>
  el("dl", pairs.filter(([, value]) => value).map(([name, value]) => [el("dt", name), el("dd", value)]));

export function meter(share, state) {
  const width = `${100 * Math.min(1, Math.max(0, share))}%`;
  const bar = svg("rect", { width, height: "100%" });
  return svg("svg", { class: "meter", "data-state": state, "aria-hidden": true }, bar);
}

/** Changes only what differs, so that selections, focus and scrolling outlast a refresh. */
export function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.cloneNode().isEqualNode(fresh.cloneNode())) return shown.replaceWith(fresh);
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => (before[index] ? update(before[index], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}
