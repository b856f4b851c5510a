// The graph: boxes where Graphviz put them, their colours, and moving about.

const arithmeticColours = { integer: "var(--integer)", float: "var(--float)" };
const backendColour = (backend) => (backend === "cpu" ? "var(--float)" : "var(--accent)");

/** Each gives a card's colour, its strength from 0 to 1, and a badge. The first is the default. */
function availableColourings() {
  const heat = (label, colour, shareOf) => {
    const most = largest(cards.map(shareOf));
    const paint = (card) => {
      const share = shareOf(card) ?? 0;
      return {
        colour,
        strength: share > 0 ? Math.sqrt(share / most) : 0,
        badge: share >= 0.005 ? `${Math.round(100 * share)}%` : "",
      };
    };
    return { label, paint, legend: [[`share of the ${label.toLowerCase()}`, colour]] };
  };
  const backends = [...new Set(cards.map((card) => card.backend).filter(Boolean))];
  const byBackend = {
    label: "Back end",
    paint: (card) => ({
      colour: backendColour(card.backend),
      strength: card.backend ? 0.45 : 0,
      badge: card.advice.length ? "!" : "",
    }),
    legend: backends.map((backend) => [backend, backendColour(backend)]),
  };
  const byArithmetic = {
    label: "Integer or float",
    paint: (card) => ({
      colour: arithmeticColours[card.arithmetic] ?? "var(--edge)",
      strength: card.arithmetic in arithmeticColours ? 0.45 : 0,
    }),
    legend: [...Object.entries(arithmeticColours), ["converts or reshapes", "var(--line)"]],
  };
  return [
    hasErrors && heat("Error", "var(--hot)", (card) => card.error?.share),
    backends.length > 0 && byBackend,
    byArithmetic,
    totalMs > 0 && heat("Time", "var(--accent)", (card) => card.ms / totalMs),
  ].filter(Boolean);
}

/** Without Graphviz: one box under another, with an arc at the side for each edge that skips some. */
function inOneColumn({ box, edges }) {
  const [pitch, side] = [box[1] + 20, 130];
  const centres = cards.map((card) => [side + box[0] / 2, box[1] / 2 + pitch * card.index]);
  const pointsOf = ({ from, to }) => {
    const [[x, top], [, bottom]] = [centres[from], centres[to]];
    if (to === from + 1)
      return [
        [x, top],
        [x, top],
        [x, bottom],
        [x, bottom],
      ];
    const reach = side - Math.min(1.3 * side, 22 + 20 * Math.log2(to - from));
    return [
      [side, top + 8],
      [reach, top + 8],
      [reach, bottom - 8],
      [side, bottom - 8],
    ];
  };
  const size = [box[0] + 2 * side, pitch * cards.length];
  return { box, size, centres, edges: edges.map((edge) => ({ ...edge, points: pointsOf(edge) })) };
}

/** SVG cannot cut text off by itself. `cut(length)` gives the text with at most that many characters. */
const ruler = html("canvas").getContext("2d");
const typeface = getComputedStyle(document.body).fontFamily;
function fitted(cut, font, room) {
  ruler.font = `${font} ${typeface}`;
  let length = Math.floor(room / 5);
  while (length > 2 && ruler.measureText(cut(length)).width > room) length -= 1;
  return cut(length);
}

function nodeBox(card, [x, y], [width, height]) {
  const type = card.type.length > 18 ? card.type.split("[")[0] : card.type;
  const op = (length) => (card.op.length > length ? `${card.op.slice(0, length - 1)}…` : card.op);
  const name = (length) => brief(card.name, length);
  return svg(
    "g",
    {
      class: "node",
      id: `node-${card.index}`,
      role: "option",
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    },
    svg("title", {}, card.name),
    svg("rect", { width, height, rx: 7 }),
    svg("text", { class: "op", x: 9, y: 17 }, fitted(op, "600 12px", width - 52)),
    svg("text", { x: 9, y: 33 }, fitted(name, "11px", width - 24 - 6.1 * type.length)),
    svg("text", { class: "type", x: width - 8, y: 33 }, type),
    svg("text", { class: "badge", x: width - 8, y: 17 }),
  );
}

function setUpColourings(boxes) {
  const colourings = availableColourings();
  const buttons = colourings.map((colouring, index) =>
    html("button", { type: "button", onclick: () => use(index) }, colouring.label),
  );
  function use(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    byId("legend").replaceChildren(...legendOf(colourings[chosen].legend));
    for (const card of cards) {
      const { colour, strength, badge = "" } = colourings[chosen].paint(card);
      filled(boxes[card.index], { "--colour": colour, "--tint": `${45 * strength}%` }, []);
      boxes[card.index].lastChild.textContent = badge;
    }
  }
  byId("colourings").append(...buttons);
  use(0);
}

/** Returns a function that brings a point of the drawing into view. */
function setUpViewport(viewport, picture, [width, height], margin) {
  let zoom = 1;
  const inView = () => picture.getBoundingClientRect();
  function zoomTo(wanted, anchor) {
    const frame = viewport.getBoundingClientRect();
    const [x, y] = anchor ?? [frame.x + frame.width / 2, frame.y + frame.height / 2];
    const [across, down] = [(x - inView().x) / zoom, (y - inView().y) / zoom];
    zoom = Math.min(2.5, Math.max(0.01, wanted));
    filled(picture, { width: width * zoom, height: height * zoom }, []);
    viewport.scrollBy(inView().x + across * zoom - x, inView().y + down * zoom - y);
  }
  const zoomToFit = () => Math.min(1, viewport.clientWidth / width, viewport.clientHeight / height);
  zoomTo(Math.min(1, Math.max(0.8, viewport.clientWidth / width)));
  viewport.scrollTo((viewport.scrollWidth - viewport.clientWidth) / 2, 0);
  byId("zoom-in").addEventListener("click", () => zoomTo(zoom * 1.3));
  byId("zoom-out").addEventListener("click", () => zoomTo(zoom / 1.3));
  byId("zoom-fit").addEventListener("click", () => zoomTo(zoom > zoomToFit() * 1.01 ? zoomToFit() : 1));
  viewport.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomTo(zoom * Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150), [
        event.clientX,
        event.clientY,
      ]);
    },
    { passive: false },
  );
  viewport.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse")
      viewport.scrollBy(-event.movementX, -event.movementY);
  });

  return ([x, y]) => {
    const frame = viewport.getBoundingClientRect();
    const across = inView().x + (x + margin) * zoom - (frame.x + frame.width / 2);
    const down = inView().y + (y + margin) * zoom - (frame.y + frame.height / 2);
    const isInside =
      Math.abs(across) < frame.width / 2 - 60 * zoom && Math.abs(down) < frame.height / 2 - 20 * zoom;
    if (!isInside) viewport.scrollBy(across, down);
  };
}

/** Up and down follow the edges; left and right go through the nodes in running order. */
function cardForKey(key, edges) {
  const at = selected?.index ?? 0;
  const nearest = (indices) => indices.sort((a, b) => Math.abs(a - at) - Math.abs(b - at))[0] ?? at;
  const index = {
    ArrowUp: () => nearest(edges.filter((edge) => edge.to === at).map((edge) => edge.from)),
    ArrowDown: () => nearest(edges.filter((edge) => edge.from === at).map((edge) => edge.to)),
    ArrowLeft: () => at - 1,
    ArrowRight: () => at + 1,
    Home: () => 0,
    End: () => cards.length - 1,
  }[key];
  return index && cards[index()];
}

function showGraph() {
  const margin = 20;
  const { box, size, centres, edges } = report.drawing.centres ? report.drawing : inOneColumn(report.drawing);
  if (report.drawing.notice)
    filled(byId("drawing-notice"), {}, [sentence(report.drawing.notice)]).hidden = false;

  const curves = edges.map(({ points }) =>
    svg("path", { class: "edge", d: `M${points[0]} C${points.slice(1).join(" ")}` }),
  );
  const boxes = cards.map((card) =>
    filled(nodeBox(card, centres[card.index], box), { onclick: () => select(card) }, []),
  );
  const padded = size.map((extent) => extent + 2 * margin);
  const picture = svg(
    "svg",
    { viewBox: `${-margin} ${-margin} ${padded.join(" ")}`, role: "presentation" },
    curves,
    boxes,
  );
  const viewport = filled(byId("viewport"), {}, [picture]);
  setUpColourings(boxes);
  const reveal = setUpViewport(viewport, picture, padded, margin);

  viewport.addEventListener("keydown", (event) => {
    const card = cardForKey(event.key, edges);
    if (!card) return;
    event.preventDefault();
    select(card);
  });
  on("select", (card, previous) => {
    if (previous) boxes[previous.index].removeAttribute("aria-selected");
    boxes[card.index].setAttribute("aria-selected", true);
    viewport.setAttribute("aria-activedescendant", boxes[card.index].id);
    edges.forEach(({ from, to }, index) =>
      curves[index].classList.toggle("selected", from === card.index || to === card.index),
    );
    reveal(centres[card.index]);
  });
  on("search", (matches) =>
    cards.forEach((card) => boxes[card.index].classList.toggle("unmatched", !matches.has(card))),
  );
}
