const times = (ratio) => `${Number(ratio.toPrecision(3))}×`;
const slowest = (row) => Math.max(...row.cells.map((cell) => cell?.ratio ?? 0));
data.sections.speed.rows.sort((a, b) => slowest(b) - slowest(a));

function speedRow(row) {
  return el("tr", {}, el("th", { scope: "row" }, row.operator), el("td", {}, row.stage),
    row.cells.map((cell) => {
      if (!cell) return el("td", {});
      const tone = cell.ratio >= 2 ? "bad" : cell.ratio >= 1.25 ? "warn" : cell.ratio <= 0.8 ? "good" : "plain";
      return el("td", { class: `cell ${tone}` }, times(cell.ratio),
                el("small", {}, `${counted(cell.count, "case")}; worst ${times(cell.worst)}, ${cell.id.slice(0, 10)}`));
    }));
}

section("speed", {
  name: "Speed", noun: "row", item: speedRow, text: (row) => row.operator,
  columns: ["Operator", "Stage", ...data.sections.speed.sizes.map((least, i, sizes) =>
    i ? `${number(least)} or more` : `Under ${number(sizes[1])} elements`)],
  filters: { stage: (row) => [row.stage] },
  about: "The subject's time over the reference's from --check perf, as a geometric mean. Above 1 is slower.",
});
