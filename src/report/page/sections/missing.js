function missingRow(row) {
  return el("tr", {}, el("td", {}, number(row.cases)), el("th", { scope: "row" }, row.kernel),
    el("td", {}, row.dtype || "any"), el("td", { class: "names" }, row.operators.join(", ")),
    el("td", { class: "wide" }, el("code", {}, row.case), el("small", {}, row.message)));
}

section("missing", {
  name: "Missing kernels", noun: "kernel", item: missingRow,
  text: (row) => [row.kernel, row.dtype, row.operators, row.message].join(" "),
  columns: ["Cases", "Kernel or API", "Dtype", "Needed by", "Example"],
  filters: { dtype: (row) => [row.dtype] },
  about: "What this build lacks, by the cases that it blocks. A case names only the first kernel that it missed.",
});
