"use strict";
// Text from a run reaches the page only through append() and textContent, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const TONES = { pass: "good", mismatch: "bad", error: "bad", crash: "bad", timeout: "bad", oom: "bad",
                flaky: "warn", unsupported: "warn" };

const number = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(3).filter(Boolean));
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function figure(width, height, caption, marks) {
  return el("figure", {}, shape("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img",
                                         "aria-label": caption }, marks),
            el("figcaption", {}, caption));
}

const block = (heading, ...texts) =>
  texts.length > 0 && texts[0] && [el("h3", {}, heading), texts.map((text) => el("pre", {}, text))];

const leftOut = (table, noun) => table.total > table.rows.length && el("p", {},
  `${counted(table.total - table.rows.length, `more ${noun}`)} did not fit in this file; opdiff show and opdiff export have everything.`);

// Each file of sections/ calls this once, with the id of its row in html.cpp. Its data is data.sections[id].
//   name, noun, about   the tab's title, what a row is, and a sentence above the rows
//   item(row)           a row's element; a <tr> if there are `columns`
//   text(row)           what the search looks at
//   filters             by name, a function that gives a row's values
//   columns             headings, as text or elements
//   optional            no tab if there are no rows
//   notes(), onKey(event)   what follows the rows; true if it has dealt with the key
const SECTIONS = {};
const section = (id, about) => { SECTIONS[id] = { id, filters: {}, ...about }; };
