// The header, and the start.

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => document.documentElement.classList.toggle("dark", system.matches);
  follow();
  system.addEventListener("change", follow);
  byId("theme").addEventListener("click", () => document.documentElement.classList.toggle("dark"));
}

function setUpSearch() {
  const input = byId("search");
  const textOf = (card) =>
    [
      card.name,
      card.op,
      card.arithmetic,
      card.backend,
      ...card.results.map((tensor) => tensor.name),
      ...card.advice.map((advice) => advice.title),
      ...card.facts.map(([, value]) => value),
    ]
      .join("\n")
      .toLowerCase();
  const texts = cards.map(textOf);
  let matches = [];
  input.addEventListener("input", () => {
    const query = input.value.trim().toLowerCase();
    matches = cards.filter((card) => texts[card.index].includes(query));
    byId("matches").textContent = query && `${matches.length} of ${cards.length}`;
    const found = new Set(matches);
    for (const listener of listeners.search) listener(found);
    if (query && matches.length > 0)
      select(matches.find((card) => card.name.toLowerCase() === query) ?? matches[0]);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || matches.length === 0) return;
    select(matches.at((matches.indexOf(selected) + (event.shiftKey ? -1 : 1)) % matches.length));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}

document.title = `requant ${report.command}: ${report.title}`;
document.body.classList.add(report.command);
byId("command").textContent = report.command;
byId("title").textContent = report.title;
setUpTheme();
showOverview();
showDetails();
showGraph();
setUpSearch();
if (cards.length > 0) select(cards[report.findings[0]?.cards[0] ?? 0]);
