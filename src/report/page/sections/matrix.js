const matrix = data.sections.matrix;
const LOOKS = {
  "wrong": ["✗", "bad"], "known": ["!", "warn"], "partly missing": ["◐", "warn"], "works": ["✓", "good"],
  "missing": ["∅", "warn"], "consistent": ["=", "calm"], "unchecked": ["?", "plain"], "not tried": ["·", "plain"],
};
const NO_TENSOR = "no tensor";
const dtypeName = (dtype) => dtype || NO_TENSOR;
// The first column is the operator as a whole.
const MATRIX_COLUMNS = [
  {}, ...matrix.dtypes.map((dtype) => ({ dtype: dtypeName(dtype) })), ...matrix.checks.map((check) => ({ check }))];

// A menu's choice narrows the other half's columns too.
const inView = (column, dtype, check) =>
  [[column.dtype, dtype], [chosenIn("dtype"), dtype], [column.check, check], [chosenIn("check"), check]]
    .every(([wanted, value]) => !wanted || wanted === value);

function cellsOf(row) {
  row.read ??= row.cells.map(([dtype, check, standing, ...counts]) =>
    ({ dtype: dtypeName(matrix.dtypes[dtype]), check: matrix.checks[check], standing, counts }));
  const dtype = chosenIn("dtype"), check = chosenIn("check");
  return row.read.filter((cell) => (!dtype || cell.dtype === dtype) && (!check || cell.check === check));
}
const under = (column, cells) => cells.filter((cell) =>
  (!column.dtype || cell.dtype === column.dtype) && (!column.check || cell.check === column.check));
// Standings are in order, and several cells say the first that any of them does.
const standingOf = (cells) => matrix.standings[Math.min(...cells.map((cell) => cell.standing))];

function countsText(cells) {
  const totals = new Map(matrix.standings.map((name) => [name, 0]));
  for (const { counts } of cells) {
    for (let i = 0; i < counts.length; i += 2) {
      totals.set(matrix.standings[counts[i]], totals.get(matrix.standings[counts[i]]) + counts[i + 1]);
    }
  }
  return [...totals].filter(([, count]) => count).map(([name, count]) => `${number(count)} ${name}`).join(", ");
}

const cellTitle = (row, column) => [row.operator, column.dtype || chosenIn("dtype"), column.check || chosenIn("check")]
  .filter(Boolean).join(", ");

function cellDetails(row, column) {
  const cells = under(column, cellsOf(row));
  const isHere = (one) => one.operator === row.operator && one.dtypes.some((dtype) => inView(column, dtypeName(dtype), one.check));
  const groups = data.sections.findings.rows.filter((group) => group.symptoms.rows.some(isHere));
  const own = groups.flatMap((group) => group.symptoms.rows.filter(isHere).filter((one) => one.id !== group.id));
  const examples = matrix.examples.rows.filter(([name, dtype, , check]) =>
    name === row.operator && inView(column, dtypeName(dtype), check));
  const other = column.check ? "dtype" : "check";
  const parts = [...new Set(cells.map((cell) => cell[other]))].map((name) =>
    `${name}: ${countsText(cells.filter((cell) => cell[other] === name))}`);
  return el("tr", { class: "opened" }, el("td", { colspan: MATRIX_COLUMNS.length },
    block(`Verdicts of ${cellTitle(row, column)}`, parts.join("\n")),
    groups.length > 0 && [el("h3", {}, "Groups"), groups.map(groupItem)],
    own.length > 0 && [el("h3", {}, "Their cases here"), own.map(symptomText)],
    block("Other cases", ...examples.map(([, , standing, check, id, text, message]) =>
      `${id} ${check}, ${matrix.standings[standing]}\n${text}${message && "\n"}${message}`)),
    el("p", { class: "muted" }, "opdiff show DIR ID gives a case in full, and opdiff show DIR OPERATOR every reason.")));
}

// One cell is open at a time, and one is the table's stop for Tab.
let openCell, tabStop;

function closeCell() {
  holder.querySelector("tr.opened")?.remove();
  openCell?.setAttribute("aria-expanded", false);
  openCell = null;
}

function matrixButton(row, column, attributes, text) {
  const button = el("button", { tabindex: -1, "aria-expanded": false, ...attributes }, text);
  button.matrixCell = { row, column };
  return button;
}

function matrixRow(row) {
  const cells = cellsOf(row);
  const buttons = MATRIX_COLUMNS.map((column, i) => {
    if (i === 0) return matrixButton(row, column, {}, row.operator);
    const here = under(column, cells);
    if (here.length === 0) return null;
    const standing = standingOf(here), [sign, tone] = LOOKS[standing];
    const label = `${column.dtype ?? column.check}: ${standing}`;
    return matrixButton(row, column, { class: tone, "aria-label": label, title: `${label} (${countsText(here)})` }, sign);
  });
  if (shown === 0 && row === matches[0]) (tabStop = buttons[0]).tabIndex = 0;
  const events = {
    focusin: ({ target }) => { tabStop.tabIndex = -1; (tabStop = target).tabIndex = 0; },
    click: ({ target }) => {
      if (!target.matrixCell) return;
      const again = target === openCell;
      closeCell();
      if (again) return;
      (openCell = target).setAttribute("aria-expanded", true);
      target.closest("tr").after(cellDetails(row, target.matrixCell.column));
    },
  };
  return el("tr", events, buttons.map((button, i) => el(i ? "td" : "th", i ? {} : { scope: "row" }, button)));
}

// The nearest button in that direction, past cells that are empty.
function neighbour(button, key) {
  const cell = button.parentNode;
  const step = { ArrowLeft: "previousElementSibling", ArrowUp: "previousElementSibling" }[key] ?? "nextElementSibling";
  const sideways = key === "ArrowLeft" || key === "ArrowRight";
  for (let at = sideways ? cell : cell.parentNode; at; ) {
    if (key === "ArrowDown" && !at.nextElementSibling) showMore();
    at = at[step];
    const found = (sideways ? at : at?.cells[cell.cellIndex])?.firstChild;
    if (found?.matrixCell) return found;
  }
  return key === "ArrowUp" ? byId("search") : button;
}

function matrixKey({ key, target }) {
  const next = key === "Escape" && openCell?.isConnected ? openCell
    : key === "ArrowDown" && target === byId("search") ? holder.querySelector("button")
    : key.startsWith("Arrow") && target.matrixCell && neighbour(target, key);
  if (next) next.focus();
  if (next && key === "Escape") closeCell();
  return next;
}

section("matrix", {
  name: "Matrix", noun: "operator", item: matrixRow, text: (row) => row.operator, onKey: matrixKey,
  columns: ["Operator", ...MATRIX_COLUMNS.slice(1).map((column) =>
    el("th", { scope: "col", class: column.dtype ? "dtype" : "check" }, el("span", {}, column.dtype ?? column.check)))],
  filters: {
    standing: (row) => {
      const cells = cellsOf(row);
      return MATRIX_COLUMNS.slice(1).map((column) => standingOf(under(column, cells))).filter(Boolean);
    },
    dtype: (row) => cellsOf(row).map((cell) => cell.dtype),
    check: (row) => cellsOf(row).map((cell) => cell.check),
  },
  about: `By the dtype of the first floating-point input, then by check: ${
    Object.entries(LOOKS).map(([name, [sign]]) => `${sign}\u00a0${name}`).join(", ")
  }. Consistent means that nothing independent has judged it. Open a cell for its groups and cases.`,
});
