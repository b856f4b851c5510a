// The verdict, the findings, the charts and the table of nodes.

function findingBox(finding) {
  const shown = 5;
  const links = finding.cards.slice(0, shown).map((index) => cardLink(cards[index]));
  if (links.length === 1) return adviceBox(finding, links[0]);
  const more =
    finding.cards.length > shown &&
    html("span", { class: "muted" }, `and ${finding.cards.length - shown} more`);
  return filled(adviceBox(finding), {}, [html("p", {}, links, more)]);
}

const foldedList = (title, count, content) =>
  html("details", {}, html("summary", {}, `${title} (${count})`), content);

function findings() {
  const shown = 4;
  const boxes = report.findings.map(findingBox);
  const rest = boxes.splice(shown);
  return (
    boxes.length > 0 &&
    html(
      "section",
      { id: "findings" },
      boxes,
      rest.length > 0 && foldedList("More findings", rest.length, rest),
    )
  );
}

/** A column's `key` sorts it, with what deserves attention first. */
function tableColumns() {
  const snr = (title, field) => ({
    title,
    text: ({ error }) => error && decibels(error[field]),
    key: ({ error }) => error?.[field] ?? Infinity,
  });
  const plain = (title, field) => ({ title, text: (card) => card[field], key: (card) => card[field] });
  return [
    { title: "Node", text: (card) => brief(card.name, 24), key: (card) => card.index },
    plain("Operator", "op"),
    hasErrors && {
      title: "Share",
      text: ({ error }) => error?.share && percent(error.share),
      key: ({ error }) => error?.rank ?? Infinity,
      isDefault: true,
    },
    hasErrors && snr("Own", "own"),
    hasErrors && snr("Total", "total"),
    !hasErrors &&
      (cards.some((card) => card.backend) ? plain("Runs on", "backend") : plain("Arithmetic", "arithmetic")),
    totalMs > 0 && {
      title: "Time",
      text: (card) => card.ms !== null && duration(card.ms),
      key: (card) => -(card.ms ?? 0),
    },
  ].filter(Boolean);
}

function nodeTable() {
  const columns = tableColumns();
  const rows = cards.map((card) =>
    html(
      "tr",
      { title: card.name, onclick: () => select(card) },
      columns.map((column) => html("td", {}, column.text(card))),
    ),
  );
  const body = html("tbody");
  const heads = columns.map((column) =>
    html("th", {}, html("button", { type: "button", onclick: () => sortBy(column) }, column.title)),
  );
  function sortBy(column) {
    heads.forEach((head, index) =>
      columns[index] === column ? head.setAttribute("aria-sort", "other") : head.removeAttribute("aria-sort"),
    );
    const order = (a, b) => (column.key(a) < column.key(b) ? -1 : column.key(a) > column.key(b) ? 1 : 0);
    for (const card of [...cards].sort(order)) body.append(rows[card.index]);
  }
  sortBy(columns.find((column) => column.isDefault) ?? columns[0]);
  on("select", (card, previous) => {
    if (previous) rows[previous.index].classList.remove("selected");
    rows[card.index].classList.add("selected");
  });
  on("search", (matches) => cards.forEach((card) => (rows[card.index].hidden = !matches.has(card))));
  return html("table", { id: "nodes" }, html("thead", {}, html("tr", {}, heads)), body);
}

function showOverview() {
  const figure = ({ value, label }) => html("div", {}, html("b", {}, value), html("span", {}, label));
  const list = ({ title, lines }) =>
    foldedList(
      title,
      lines.length,
      html(
        "ul",
        {},
        lines.map((line) => html("li", {}, line)),
      ),
    );
  filled(byId("overview"), {}, [
    html("p", { class: "verdict" }, report.verdict),
    html("div", { class: "figures" }, report.figures.map(figure)),
    findings(),
    errorChart(),
    timeChart(),
    arenaChart(),
    report.lists.length > 0 && html("section", {}, report.lists.map(list)),
    nodeTable(),
  ]);
}
