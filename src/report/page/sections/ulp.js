const ulps = (error) => (error >= 1e4 ? error.toExponential(1).replace("e+", "e") : `${Number(error.toPrecision(4))}`);

// Negative inputs run to the left and positive ones to the right, with the most room around 1.
function inputScale(bars, left, right) {
  const GAP = 56;
  const stretch = (exponent) => Math.asinh(exponent / 6);
  const low = Math.min(...bars.map(([, first]) => first));
  const high = Math.max(...bars.map(([, first, count]) => first + count));
  const signs = [-1, 1].filter((sign) => bars.some((bar) => bar[0] === sign));
  const half = signs.length === 2 ? (right - left - GAP) / 2 : right - left;
  const place = (sign, exponent) => {
    const out = (half * (stretch(exponent) - stretch(low))) / (stretch(high) - stretch(low));
    return sign < 0 ? left + half - out : right - half + out;
  };
  const ticks = [];
  for (const exponent of [0, 4, -4, 16, -16, 64, -64, 512, -512, low, high, 2, -2, 8, -8, 1, -1]) {
    const apart = (other) => Math.abs(place(1, other) - place(1, exponent)) > 42;
    if (exponent >= low && exponent <= high && ticks.every(apart)) ticks.push(exponent);
  }
  return { place, signs, ticks };
}

function powerText(sign, exponent) {
  const minus = sign < 0 ? "−" : "";
  if (exponent >= -2 && exponent <= 8) return minus + 2 ** exponent;
  return [`${minus}2`, shape("tspan", { dy: -4, "font-size": 9 }, `${exponent}`.replace("-", "−"))];
}

function errorPlot(pass, exhaustive) {
  const [left, right, top, floor] = [44, 520, 10, 170];
  const bars = pass.bars.filter(([sign]) => sign !== 0);
  if (bars.length === 0) return null;
  const { place, signs, ticks } = inputScale(bars, left, right);
  // Linear up to about an ulp, and logarithmic above.
  const most = Math.max(1, ...bars.map((bar) => bar[3]));
  const rise = (error) => Math.log1p(Math.log1p(error));
  const height = (error) => ((floor - top) * rise(error)) / rise(most);
  const levels = [0.5];
  for (const level of [most, 1, 10, 2, 1e3, 100, 5, 1e6, 1e9, 0]) {
    if (level <= most && levels.every((other) => Math.abs(height(other) - height(level)) > 14)) levels.push(level);
  }
  const caption = `${pass.stage[0].toUpperCase()}${pass.stage.slice(1)}: the largest error ${
    exhaustive ? "" : "found "}in each binade of the first operand, in ulps. Correct rounding stays below 0.5.`;
  return figure(right + 20, floor + 20, caption, [
    shape("rect", { class: "ground", x: left, y: top, width: right - left, height: floor - top }),
    levels.map((level) => [
      shape("line", { class: "ground", x1: left, x2: right, y1: floor - height(level), y2: floor - height(level) }),
      shape("text", { x: left - 4, y: floor - height(level) + 4, "text-anchor": "end" }, ulps(level))]),
    bars.map(([sign, first, count, error, at]) => {
      const ends = [place(sign, first), place(sign, first + count)];
      const tall = Math.max(1, height(error));
      return shape("rect", { class: error === most && most > 1 ? "wrong" : "mark", x: Math.min(...ends), y: floor - tall,
                             width: Math.max(1, Math.abs(ends[1] - ends[0]) - 0.5), height: tall },
                   shape("title", {}, `${ulps(error)} ulps at ${at}`));
    }),
    signs.flatMap((sign) => ticks.map((exponent) =>
      shape("text", { x: place(sign, exponent), y: floor + 15, "text-anchor": "middle" }, powerText(sign, exponent)))),
  ]);
}

function sweepItem(row) {
  const body = () => el("div", { class: "body" },
    el("div", { class: "charts" }, row.passes.map((pass) => errorPlot(pass, row.exhaustive))),
    block(`Case ${row.id}`, row.message),
    (row.facts ?? []).map(([name, text]) => block(name[0].toUpperCase() + name.slice(1), text)));
  const worst = row.passes.filter((pass) => pass.max !== null).map(
    (pass) => `${pass.stage} ${row.exhaustive ? "" : "≥ "}${ulps(pass.max)}`);
  const item = el("details", { toggle: () => item.children.length === 1 && item.append(body()) },
    el("summary", {},
      el("span", { class: "count" }, worst.join(", ")),
      el("b", {}, row.name), el("span", { class: "tag plain" }, row.dtype),
      el("span", { class: `tag ${TONES[row.verdict] ?? "plain"}` }, row.verdict)));
  item.open = data.sections.ulp.total <= 4;
  return item;
}

section("ulp", {
  name: "Ulps", noun: "sweep", item: sweepItem, optional: true,
  text: (row) => [row.name, row.dtype, row.verdict, row.id].join(" "),
  filters: { dtype: (row) => [row.dtype], verdict: (row) => [row.verdict] },
  about: "Each sweep's largest error, in units in the last place of the exact value. Open one for its error against the input.",
});
