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

const symptomText = (one) =>
  el("pre", {}, `${one.id} ${one.check}, ${counted(one.count, "case")}\n${one.case}\n${one.gist}`);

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
    group.symptoms.total > 1 && [el("h3", {}, "Symptoms"), group.symptoms.rows.map((one) => symptomText(one)),
                                 leftOut(group.symptoms, "symptom")],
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
      tag(group.others > 0 && `and ${counted(group.others, "other operator")}`),
      tag(group.kind ? `${group.verdict}: ${group.kind}` : group.verdict, tone),
      tag(group.stage), tag(group.variant), tag(group.check !== "accuracy" && group.check),
      el("p", { class: "muted" }, group.gist),
      group.reach && el("p", {}, `Also ${group.reach}`),
      group.contrast && el("p", {}, `All have ${group.contrast}`),
      group.known && el("p", {}, `Known: ${group.known}`)));
  return item;
}

const groupText = (g) => [g.id, g.operator, g.apis, g.dtypes, g.verdict, g.kind, g.stage, g.variant, g.check,
                          g.case, g.gist, g.message, g.contrast, g.known,
                          g.symptoms.rows.map((one) => [one.id, one.operator, one.check, one.gist])].join(" ");
const GROUP_FILTERS = {
  verdict: (g) => [g.verdict], kind: (g) => [g.kind], stage: (g) => [g.stage],
  check: (g) => g.symptoms.rows.map((one) => one.check),
  dtype: (g) => g.dtypes, status: (g) => [g.known ? "known" : "new"],
};

section("findings", {
  name: "Findings", noun: "group", item: groupItem, text: groupText, filters: GROUP_FILTERS,
  about: "Findings that share a cause, the most harmful first.",
  notes: () => data.stale.total > 0 &&
    [block("Known findings that did not occur", data.stale.rows.join("\n")), leftOut(data.stale, "line")],
});

section("refused", {
  name: "Refused by the reference", noun: "group", item: groupItem, text: groupText, filters: GROUP_FILTERS,
  about: "The subject accepts these calls and the reference does not: either may be wrong, and nothing was compared.",
});
