const PAGE_ROWS = 200;
const TABS = Object.keys(data.sections).map((id) => SECTIONS[id])
  .filter((one) => !one.optional || data.sections[one.id].total > 0);
let current, matches, holder, shown;
const chosenIn = (name) => byId("filters").children[name]?.value ?? "";

function showMore() {
  const items = matches.slice(shown, shown + PAGE_ROWS).map((row) => current.item(row));
  holder.append(...items);
  shown += items.length;
  byId("more").hidden = shown >= matches.length;
  return items[0];
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = [...byId("filters").children].filter((menu) => menu.value);
  const { rows } = data.sections[current.id];
  matches = rows.filter((row) => {
    row.searched ??= current.text(row).toLowerCase();
    return words.every((word) => row.searched.includes(word)) &&
           chosen.every((menu) => current.filters[menu.name](row).includes(menu.value));
  });
  shown = 0;
  holder = el(current.columns ? "tbody" : "div", {});
  byId("list").replaceChildren(!current.columns || !matches.length ? holder : el("table", { class: current.id },
    el("thead", {}, el("tr", {}, current.columns.map((name) => name instanceof Node ? name : el("th", { scope: "col" }, name)))), holder));
  byId("status").textContent = `${number(matches.length)} of ${counted(rows.length, current.noun)}`;
  showMore();
}

function filterMenu([name, valuesOf]) {
  const values = [...new Set(data.sections[current.id].rows.flatMap(valuesOf))].sort();
  return values.length > 1 && el("select", { name, "aria-label": name, change: refresh },
    el("option", { value: "" }, `Any ${name}`), values.filter(Boolean).map((value) => el("option", { value }, value)));
}

function select(next, search = "") {
  current = next;
  for (const tab of byId("tabs").children) {
    const chosen = tab.id === `tab-${current.id}`;
    tab.setAttribute("aria-selected", chosen);
    tab.tabIndex = chosen ? 0 : -1;
  }
  byId("panel").setAttribute("aria-labelledby", `tab-${current.id}`);
  byId("about").textContent = current.about;
  byId("search").value = search;
  // A filter may read the menus, which must not be the last section's.
  byId("filters").replaceChildren();
  byId("filters").append(...Object.entries(current.filters).map(filterMenu).filter(Boolean));
  byId("notes").replaceChildren(el("div", {}, leftOut(data.sections[current.id], current.noun), current.notes?.()));
  refresh();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  const sideways = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const down = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (current.onKey?.(event)) {
    // It has moved the focus.
  } else if (key === "/" && target !== byId("search")) {
    byId("search").focus();
    byId("search").select();
  } else if (sideways && target.parentNode === byId("tabs")) {
    select(TABS.at((TABS.indexOf(current) + sideways) % TABS.length));
    byId(`tab-${current.id}`).focus();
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
byId("tabs").append(...TABS.map((one) =>
  el("button", { id: `tab-${one.id}`, role: "tab", "aria-controls": "panel", click: () => select(one) },
     `${one.name} (${number(data.sections[one.id].total)})`)));
byId("search").addEventListener("input", refresh);
byId("more").addEventListener("click", () => showMore().querySelector("summary, button")?.focus());
document.addEventListener("keydown", onKey);
select(TABS.find((one) => `#${one.id}` === location.hash) ?? TABS[0]);
