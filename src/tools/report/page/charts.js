// Charts with one column for each layer or step, in running order. A column is one unit wide, and a plot one high.

const shapes = {
  bars: (heights) =>
    heights.map((y, x) => (y === null || y === 1 ? "" : `M${x + 0.12} 1V${y}h0.76V1z`)).join(""),
  area: (heights) => `M0 1${heights.map((y, x) => `V${y}H${x + 1}`).join("")}V1`,
  dots: (heights) => heights.map((y, x) => (y === null ? "" : `M${x + 0.5} ${y}h0.0001`)).join(""),
  line: (heights) =>
    heights
      .map((y, x) => (y === null ? "" : `L${x + 0.5} ${y}`))
      .join("")
      .replace("L", "M"),
};

/** `series` are {shape, colour, value(column)}, where a value may be null. */
function plot(columns, { low = 0, high, label, series }) {
  const heightOf = (value) => (value === null ? null : 0.04 + 0.96 * (1 - (value - low) / (high - low || 1)));
  const paths = series.map(({ shape, colour, value }) =>
    svg("path", {
      class: shape,
      "--colour": colour,
      d: shapes[shape](columns.map((column) => heightOf(value(column)))),
    }),
  );
  const grid = svg("path", { class: "grid", d: `M0 0.04H${columns.length}M0 0.52H${columns.length}` });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${columns.length} 1`, preserveAspectRatio: "none", "aria-hidden": true },
    grid,
    svg("path", { class: "mark" }),
    paths,
  );
  const axis = html("div", { class: "axis" }, html("span", {}, label(high)), html("span", {}, label(low)));
  return html("div", { class: "chart" }, axis, picture);
}

/** Pointing at a column describes it, and a click selects its card. */
function chart({ id, title, aside, columns, cardOf, describe, plots }) {
  const readout = html("p", { class: "readout" });
  const section = html(
    "section",
    { id },
    html("div", { class: "heading" }, html("h2", {}, title), aside),
    plots.map((each) => plot(columns, each)),
    readout,
  );
  function mark(index) {
    readout.textContent = index < 0 ? "" : describe(columns[index]);
    for (const path of section.querySelectorAll(".mark"))
      path.setAttribute("d", index < 0 ? "" : `M${index} 0h1v1h-1z`);
  }
  const markSelected = () => mark(columns.findIndex((column) => cardOf(column) === selected));
  for (const picture of section.querySelectorAll("svg")) {
    const indexAt = (event) => {
      const frame = picture.getBoundingClientRect();
      return Math.max(
        0,
        Math.min(columns.length - 1, Math.floor(((event.clientX - frame.x) / frame.width) * columns.length)),
      );
    };
    picture.addEventListener("pointermove", (event) => mark(indexAt(event)));
    picture.addEventListener("pointerleave", markSelected);
    picture.addEventListener("click", (event) => {
      const card = cardOf(columns[indexAt(event)]);
      if (card) select(card);
    });
  }
  on("select", markSelected);
  return section;
}

function errorChart() {
  const columns = cards.filter((card) => card.error);
  const ratios = columns.flatMap(({ error }) => [error.own, error.total]).filter((snr) => snr !== null);
  if (ratios.length === 0) return null;
  const low = 10 * Math.floor(ratios.reduce((a, b) => Math.min(a, b)) / 10);
  const high = 10 * Math.floor(ratios.reduce((a, b) => Math.max(a, b)) / 10) + 10;
  const [share, own, total] = ["var(--hot)", "var(--accent)", "var(--muted)"];
  return chart({
    id: "error-chart",
    title: "Error by layer",
    aside: html(
      "div",
      { class: "legend" },
      legendOf([
        ["share", share],
        ["own SNR", own],
        ["total SNR", total],
      ]),
    ),
    columns,
    cardOf: (card) => card,
    describe: ({ name, error }) =>
      `${brief(name, 28)}: own ${decibels(error.own)}, total ${decibels(error.total)}`,
    plots: [
      {
        high: largest(columns.map((card) => card.error.share)),
        label: (value) => `${Math.round(100 * value)}%`,
        series: [{ shape: "bars", colour: share, value: (card) => card.error.share }],
      },
      {
        low,
        high,
        label: (value) => `${value} dB`,
        series: [
          { shape: "line", colour: total, value: (card) => card.error.total },
          { shape: "dots", colour: own, value: (card) => card.error.own },
        ],
      },
    ],
  });
}

function stepChart({ id, title, aside, describe, ...onlyPlot }) {
  const cardOf = (step) => cards[step.card];
  const nameOf = (step) => (cardOf(step) && step.op !== "region" ? brief(cardOf(step).name, 28) : step.op);
  return chart({
    id,
    title,
    aside: html("span", { class: "muted" }, aside),
    columns: steps,
    cardOf,
    describe: (step) => `${nameOf(step)}: ${describe(step)}`,
    plots: [onlyPlot],
  });
}

function timeChart() {
  if (totalMs === 0) return null;
  return stepChart({
    id: "time-chart",
    title: "Time by layer",
    aside: report.timing.caption,
    describe: (step) => `${duration(step.ms)} in ${step.kernel || step.op}`,
    high: largest(steps.map((step) => step.ms)),
    label: (ms) => (ms === 0 ? "0" : duration(ms)),
    series: [{ shape: "bars", colour: "var(--accent)", value: (step) => step.ms }],
  });
}

function arenaChart() {
  const peak = largest(steps.map((step) => step.liveBytes));
  if (peak === 0) return null;
  return stepChart({
    id: "arena-chart",
    title: "Arena over time",
    aside: `at most ${bytes(peak)} live, of ${bytes(report.timing.arenaBytes)}`,
    describe: (step) => `${bytes(step.liveBytes)} live`,
    high: report.timing.arenaBytes,
    label: (count) => (count === 0 ? "0" : bytes(count)),
    series: [{ shape: "area", colour: "var(--memory)", value: (step) => step.liveBytes }],
  });
}
