"use strict";
// Text from a run reaches the page only through append() and textContent, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const PAGE_ROWS = 200;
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

// Charts

function figure(width, height, caption, marks) {
  return el("figure", {}, shape("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img",
                                         "aria-label": caption }, marks),
            el("figcaption", {}, caption));
}

// A bar for each decade: below 1e-16, then up to 1 or more.
function histogram(counts) {
  const step = 26, floor = 116;
  const top = Math.log1p(Math.max(...counts, 1));
  const edge = (i) => (i === counts.length - 1 ? "1" : `1e${i - counts.length + 1}`);
  return figure(step * counts.length + 10, floor + 16, "Elements by relative error (heights are logarithmic)",
    counts.map((count, i) => {
      const height = count ? Math.max(2, (100 * Math.log1p(count)) / top) : 0.5;
      const label = count.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: count < 1000 ? 3 : 2 });
      return [
        shape("rect", { class: "mark", x: i * step + 1, y: floor - height, width: step - 2, height },
              shape("title", {}, `${counted(count, "element")} from ${i ? edge(i) : 0}`)),
        count > 0 && shape("text", { x: (i + 0.5) * step, y: floor - height - 3, "text-anchor": "middle" }, label),
        i % 2 === 1 && shape("text", { x: i * step, y: floor + 13, "text-anchor": "middle" }, edge(i)),
      ];
    }));
}

function errorMap(tensor) {
  const rows = tensor.map.length, columns = tensor.map[0].length;
  const width = Math.min(24, 256 / columns), height = Math.min(24, 128 / rows);
  const most = Math.max(...tensor.map.flat());
  return figure(columns * width, rows * height,
    `Bad elements in [${tensor.shape.join(", ")}]: the last axis runs across, the others down`,
    [shape("rect", { class: "ground", width: columns * width, height: rows * height }),
     tensor.map.flatMap((row, y) => row.map((count, x) => count > 0 &&
       shape("rect", { class: "wrong", x: x * width, y: y * height, width, height,
                       "fill-opacity": 0.35 + (0.65 * count) / most },
             shape("title", {}, counted(count, "bad element")))))]);
}

// Groups

const block = (heading, ...texts) =>
  texts.length > 0 && texts[0] && [el("h3", {}, heading), texts.map((text) => el("pre", {}, text))];

function groupBody(group) {
  return el("div", { class: "body" },
    block(`Smallest case, ${group.id}`, group.case),
    block("Message", group.message),
    block("Reference", group.reference),
    group.tensors.map((tensor) => [
      el("h3", {}, `${tensor.name}: ${number(tensor.bad)} bad of ${counted(tensor.elements, "element")}`),
      el("div", { class: "charts" }, tensor.histogram && histogram(tensor.histogram),
         tensor.map?.length > 0 && errorMap(tensor))]),
    group.details.map(([name, text]) => block(name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), text)),
    block("Commands", ...group.commands.map(([, command]) => command)),
    block("Other cases", group.examples.map((pair) => pair.join(" ")).join("\n")),
    el("p", { class: "muted" }, [...group.apis, ...group.dtypes].join(", ")));
}

function groupItem(group) {
  const tag = (text, tone = "plain") => text && el("span", { class: `tag ${tone}` }, text);
  const tone = group.known ? "plain" : group.kind === "precision" ? "warn" : TONES[group.verdict];
  const item = el("details", { toggle: () => item.children.length === 1 && item.append(groupBody(group)) },
    el("summary", {},
      el("span", { class: "count" }, counted(group.count, "case")),
      el("b", {}, group.operator),
      tag(group.kind ? `${group.verdict}: ${group.kind}` : group.verdict, tone),
      tag(group.stage), tag(group.variant), tag(group.check !== "accuracy" && group.check),
      el("p", { class: "muted" }, group.gist),
      group.contrast && el("p", {}, `All have ${group.contrast}`),
      group.known && el("p", {}, `Known: ${group.known}`)));
  return item;
}

const groupText = (g) => [g.id, g.operator, g.apis, g.dtypes, g.verdict, g.kind, g.stage, g.variant, g.check,
                          g.case, g.gist, g.message, g.contrast, g.known].join(" ");
const GROUP_FILTERS = {
  verdict: (g) => [g.verdict], kind: (g) => [g.kind], stage: (g) => [g.stage], check: (g) => [g.check],
  dtype: (g) => g.dtypes, status: (g) => [g.known ? "known" : "new"],
};

// Tables

const dtypes = [...data.dtypes, ""].filter((dtype) => data.coverage.rows.some((row) => dtype in row.cells));
// In the order of a cell's counts. A cell shows the most urgent that it has.
const STATES = [
  { name: "pass", sign: "✓", tone: "good", urgency: 2 },
  { name: "failing", sign: "✗", tone: "bad", urgency: 4 },
  { name: "known", sign: "!", tone: "warn", urgency: 3 },
  { name: "unsupported", sign: "∅", tone: "warn", urgency: 1 },
  { name: "not checked", sign: "?", tone: "plain", urgency: 0 },
];
const statesOf = (counts) => STATES.map((state, i) => ({ ...state, count: counts[i] })).filter((s) => s.count);

function coverageRow(row) {
  const failing = Object.values(row.cells).some((counts) => counts[1] + counts[2] > 0);
  const findings = () => { select(SECTIONS[0], row.operator); byId("search").focus(); };
  return el("tr", {},
    el("th", { scope: "row" }, failing ? el("button", { click: findings }, row.operator) : row.operator),
    dtypes.map((dtype) => {
      if (!(dtype in row.cells)) return el("td", {});
      const states = statesOf(row.cells[dtype]).sort((a, b) => b.urgency - a.urgency);
      const words = states.map((s) => `${number(s.count)} ${s.name}`).join(", ");
      return el("td", { class: `cell ${states[0].tone}`, title: words, "aria-label": words },
                states.map((s) => s.sign + number(s.count)).join(" "));
    }));
}

function missingRow(row) {
  return el("tr", {}, el("td", {}, number(row.cases)), el("th", { scope: "row" }, row.kernel),
    el("td", {}, row.dtype || "any"), el("td", { class: "names" }, row.operators.join(", ")),
    el("td", { class: "wide" }, el("code", {}, row.case), el("small", {}, row.message)));
}

const times = (ratio) => `${Number(ratio.toPrecision(3))}×`;
const slowest = (row) => Math.max(...row.cells.map((cell) => cell?.ratio ?? 0));
data.speed.rows.sort((a, b) => slowest(b) - slowest(a));

function speedRow(row) {
  return el("tr", {}, el("th", { scope: "row" }, row.operator), el("td", {}, row.stage),
    row.cells.map((cell) => {
      if (!cell) return el("td", {});
      const tone = cell.ratio >= 2 ? "bad" : cell.ratio >= 1.25 ? "warn" : cell.ratio <= 0.8 ? "good" : "plain";
      return el("td", { class: `cell ${tone}` }, times(cell.ratio),
                el("small", {}, `${counted(cell.count, "case")}; worst ${times(cell.worst)}, ${cell.id.slice(0, 10)}`));
    }));
}

const SECTIONS = [
  { id: "findings", name: "Findings", noun: "group", item: groupItem, text: groupText, filters: GROUP_FILTERS,
    about: "Findings that share a cause, the worst first." },
  { id: "coverage", name: "Coverage", noun: "operator", item: coverageRow, text: (row) => row.operator,
    columns: ["Operator", ...dtypes.map((dtype) => dtype || "no tensor")],
    filters: { verdict: (row) => Object.values(row.cells).flatMap(statesOf).map((s) => s.name) },
    about: `Verdicts by operator and by the dtype of the first floating-point input: ${
      STATES.map((s) => `${s.sign} ${s.name}`).join(", ")}.` },
  { id: "missing", name: "Missing kernels", noun: "kernel", item: missingRow,
    text: (row) => [row.kernel, row.dtype, row.operators, row.message].join(" "),
    columns: ["Cases", "Kernel or API", "Dtype", "Needed by", "Example"],
    filters: { dtype: (row) => [row.dtype] },
    about: "What this build lacks, by the cases that it blocks. A case names only the first kernel that it missed." },
  { id: "refused", name: "Refused by the reference", noun: "group", item: groupItem, text: groupText,
    filters: GROUP_FILTERS,
    about: "The subject accepts these calls and the reference does not: either may be wrong, and nothing was compared." },
  { id: "speed", name: "Speed", noun: "row", item: speedRow, text: (row) => row.operator,
    columns: ["Operator", "Stage", ...data.sizes.map((least, i) =>
      i ? `${number(least)} or more` : `Under ${number(data.sizes[1])} elements`)],
    filters: { stage: (row) => [row.stage] },
    about: "The subject's time over the reference's from --check perf, as a geometric mean. Above 1 is slower." },
];

// The page

let section, matches, holder;

function showMore() {
  const shown = holder.children.length;
  holder.append(...matches.slice(shown, shown + PAGE_ROWS).map(section.item));
  byId("more").hidden = holder.children.length >= matches.length;
  return holder.children[shown];
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = [...byId("filters").children].filter((menu) => menu.value);
  const { rows } = data[section.id];
  matches = rows.filter((row) => {
    row.searched ??= section.text(row).toLowerCase();
    return words.every((word) => row.searched.includes(word)) &&
           chosen.every((menu) => section.filters[menu.name](row).includes(menu.value));
  });
  holder = el(section.columns ? "tbody" : "div", {});
  byId("list").replaceChildren(!section.columns || !matches.length ? holder : el("table", {},
    el("thead", {}, el("tr", {}, section.columns.map((name) => el("th", { scope: "col" }, name)))), holder));
  byId("status").textContent = `${number(matches.length)} of ${counted(rows.length, section.noun)}`;
  showMore();
}

function filterMenu([name, valuesOf]) {
  const values = [...new Set(data[section.id].rows.flatMap(valuesOf))].sort();
  return values.length > 1 && el("select", { name, "aria-label": name, change: refresh },
    el("option", { value: "" }, `Any ${name}`), values.filter(Boolean).map((value) => el("option", { value }, value)));
}

const leftOut = (table, noun) => table.total > table.rows.length && el("p", {},
  `${counted(table.total - table.rows.length, `more ${noun}`)} did not fit in this file; opdiff show and opdiff export have everything.`);

function notes() {
  const stale = section.id === "findings" && data.stale.total > 0;
  return el("div", {}, leftOut(data[section.id], section.noun), stale &&
    [block("Known findings that did not occur", data.stale.rows.join("\n")), leftOut(data.stale, "line")]);
}

function select(next, search = "") {
  section = next;
  for (const tab of byId("tabs").children) {
    const current = tab.id === `tab-${section.id}`;
    tab.setAttribute("aria-selected", current);
    tab.tabIndex = current ? 0 : -1;
  }
  byId("panel").setAttribute("aria-labelledby", `tab-${section.id}`);
  byId("about").textContent = section.about;
  byId("search").value = search;
  byId("filters").replaceChildren(...Object.entries(section.filters).map(filterMenu).filter(Boolean));
  byId("notes").replaceChildren(notes());
  refresh();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  const sideways = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const down = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (key === "/" && target !== byId("search")) {
    byId("search").focus();
    byId("search").select();
  } else if (sideways && target.parentNode === byId("tabs")) {
    select(SECTIONS.at((SECTIONS.indexOf(section) + sideways) % SECTIONS.length));
    byId(`tab-${section.id}`).focus();
  } else if (down && (target === byId("search") || target.tagName === "SUMMARY")) {
    const stops = [byId("search"), ...holder.querySelectorAll("summary")];
    stops[stops.indexOf(target) + down]?.focus();
  } else {
    return;
  }
  event.preventDefault();
}

document.title = `opdiff: ${data.run}`;
byId("run").textContent = `opdiff report of ${data.run}`;
byId("headline").textContent = data.headline;
byId("warnings").append(...data.warnings.rows.map((text) => el("p", { class: "bad" }, text)));
fill(byId("unjudged"), {}, [
  block("Not checked, though meant to be", data.slips.rows.map((pair) => pair.join("\n    ")).join("\n")), leftOut(data.slips, "line"),
  block("Why cases were not judged", data.reasons.rows.map(
    ([verdict, count, example]) => `${number(count)} ${verdict}, such as: ${example}`).join("\n"))]);
byId("provenance").textContent = data.provenance.map((pair) => pair.join(" ")).join(" · ");
for (const [verdict, count] of Object.entries(data.verdicts)) {
  const tone = (count && TONES[verdict]) || "plain";
  if (count) byId("bar").append(el("span", { class: tone, style: `flex: ${count}`, title: verdict }));
  byId("verdicts").append(el("li", { class: tone }, el("b", {}, number(count)), verdict));
}
byId("tabs").append(...SECTIONS.map((one) =>
  el("button", { id: `tab-${one.id}`, role: "tab", "aria-controls": "panel", click: () => select(one) },
     `${one.name} (${number(data[one.id].total)})`)));
byId("search").addEventListener("input", refresh);
byId("more").addEventListener("click", () => showMore().querySelector("summary, button")?.focus());
document.addEventListener("keydown", onKey);
select(SECTIONS.find((one) => `#${one.id}` === location.hash) ?? SECTIONS[0]);
