// All that is known about the selected node.

const titled = (title, ...content) => html("section", {}, html("h3", {}, title), ...content);

/** Leaves out a fact without a value. */
const factList = (facts) =>
  html(
    "dl",
    {},
    facts
      .filter(([, value]) => value)
      .map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value))),
  );

function tensorBox(tensor) {
  const name = brief(tensor.name, 80);
  return html(
    "div",
    { class: "tensor", title: tensor.name },
    html(
      "p",
      {},
      tensor.card === null || tensor.card === selected.index
        ? name
        : cardLink(cards[tensor.card], name || undefined),
    ),
    html("p", {}, html("code", {}, tensor.type), " ", html("span", { class: "muted" }, tensor.storage)),
    tensor.quantization && html("p", { class: "muted" }, tensor.quantization),
  );
}

function errorFacts(error) {
  const optional = (share) => share !== null && percent(share);
  return factList([
    ["share of the error", optional(error.share)],
    ["outputs, if it alone erred", error.share !== null && decibels(error.effect)],
    ["own SNR", decibels(error.own)],
    ["total SNR so far", decibels(error.total)],
    ["values clipped", optional(error.clipped)],
    ["range used", optional(error.rangeUsed)],
    ["paired with", brief(error.partner, 60)],
  ]);
}

function detailsOf(card) {
  const chips = [
    html("span", {}, card.op),
    card.arithmetic in arithmeticColours &&
      html("span", { "--colour": arithmeticColours[card.arithmetic] }, card.arithmetic),
    card.backend && html("span", { "--colour": backendColour(card.backend) }, card.backend),
    card.error?.rank && html("span", { "--colour": "var(--hot)" }, `error rank ${card.error.rank}`),
  ];
  const facts = [
    ["time", card.ms !== null && `${duration(card.ms)}, ${percent(card.ms / (totalMs || 1))}`],
    ["kernel", [...card.kernels].join(", ")],
    ...card.facts,
    ["full name", card.name !== brief(card.name, 200) && card.name],
  ];
  return [
    html("div", {}, html("h2", {}, brief(card.name, 200) || card.op), html("div", { class: "chips" }, chips)),
    card.advice.length > 0 &&
      html(
        "div",
        {},
        card.advice.map((advice) => adviceBox(advice)),
      ),
    card.error && titled("Error", errorFacts(card.error)),
    titled(card.results.length > 1 ? "Results" : "Result", card.results.map(tensorBox)),
    card.operands.length > 0 && titled("Operands", card.operands.map(tensorBox)),
    facts.some(([, value]) => value) && titled("Node", factList(facts)),
  ].filter(Boolean);
}

function showDetails() {
  on("select", (card) => {
    const hadFocus = byId("details").contains(document.activeElement);
    byId("details").replaceChildren(...detailsOf(card));
    // The link that was followed is gone, so the keyboard carries on in the graph.
    if (hadFocus) byId("viewport").focus({ preventScroll: true });
  });
}
