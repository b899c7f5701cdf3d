// The analogies of one source, for the rows that the reader chooses.
const data = JSON.parse(byId("data").textContent);
const rows = new Map(data.rows.map((row) => [row.key, row]));
const sources = new Map(data.sources.map((source) => [source.id, source]));
const severalBoards = data.rows.some((row) => row.board > 1);
const subtitle = (row) => (severalBoards ? `${row.method}, leaderboard ${row.board}` : row.method);
for (const source of data.sources) source.folded = folded(source.text);

const chosenRows = () =>
  view.has("rows") ? listed("rows").filter((key) => rows.has(key)) : data.rows.slice(0, 2).map((row) => row.key);

function choose(keys, more = {}) {
  change({ rows: keys.length ? [...new Set(keys)] : "none", ...more });
}

function analogy(list, answer, i) {
  const text = answer.texts[i];
  const item = add(list, "li", "", answer.good.includes(i) ? "good" : "");
  if (answer.scores.length) add(item, "b", answer.scores[i]?.toFixed(1) ?? "unscored");
  item.append(text);
  if (answer.copies.includes(i)) add(item, "mark", "copies the source");
  else if (answer.texts.findIndex((other) => folded(other) === folded(text)) < i) add(item, "mark", "repeat");
}

function answerIn(card, answer, seeded) {
  const figures = Object.entries(answer.figures).map(([name, value]) => `${name} ${value ?? "undefined"}`);
  add(card, "p", [...(seeded ? [`seed ${answer.seed}`] : []), ...figures].join(" · "), "figures");
  const valid = [...answer.texts.keys()].filter((i) => answer.texts[i]);
  for (const [n, cluster] of (answer.clusters ?? [valid]).entries()) {
    if (answer.clusters) {
      const labels = new Set(cluster.map((i) => answer.domains[i]).filter(Boolean));
      add(card, "h4", [...labels].join(", ") || `Group ${n + 1}`);
    }
    const list = add(card, "ul");
    for (const i of cluster) analogy(list, answer, i);
  }
  const empty = answer.texts.length - valid.length;
  if (empty) add(card, "p", `${empty} of ${answer.texts.length} are empty.`);
}

function cardFor(row, source) {
  const card = add(byId("answers"), "article");
  const remove = add(card, "button", "×", "remove");
  remove.setAttribute("aria-label", `Remove ${row.model}, ${row.method}`);
  remove.addEventListener("click", () => choose(chosenRows().filter((key) => key !== row.key)));
  add(card, "h3", row.model);
  const line = add(card, "p", `${subtitle(row)} `, "ends");
  for (const [label, at] of row.ends.length ? [["most diverse", -1], ["least diverse", 0]] : []) {
    // Each click goes on to the next: first each run's extreme, and then the runners-up.
    const ids = [0, 1, 2].flatMap((n) => row.ends.map((ends) => ends.at(at ? -1 - n : n))).filter(Boolean);
    const next = ids[(ids.indexOf(source?.id) + 1) % ids.length];
    add(line, "button", label).addEventListener("click", () => change({ source: next, find: "" }));
  }
  const answers = source?.answers.filter((answer) => answer.row === row.key) ?? [];
  for (const answer of answers) answerIn(card, answer, answers.length > 1);
  if (source && !answers.length) add(card, "p", "This page has none of its analogies for this source.");
}

function showSamples() {
  const keys = chosenRows();
  const query = words(view.get("find") ?? "");
  const answered = (source) => !keys.length || source.answers.some((answer) => keys.includes(answer.row));
  const found = data.sources.filter((source) => answered(source) && query.every((word) => source.folded.includes(word)));
  const source = found.includes(sources.get(view.get("source"))) ? sources.get(view.get("source")) : found[0];
  byId("found").textContent = `(${found.length})`;
  byId("source").replaceChildren(
    ...found.map(({ id, dataset, text }) => new Option(`${dataset}: ${text.slice(0, 120)}`, id, false, id === source.id)),
  );
  byId("add").replaceChildren(
    new Option("choose…", ""),
    ...data.rows.filter((row) => !keys.includes(row.key)).map((row) => new Option(`${row.model}, ${subtitle(row)}`, row.key)),
  );
  byId("sentence").textContent = source?.text ?? (query.length ? "No source has these words." : "No source to show.");
  byId("answers").replaceChildren();
  for (const key of keys) cardFor(rows.get(key), source);
}

for (const row of all("tr[data-row]")) {
  row.addEventListener("click", () => {
    const open = [...new Set([...listed("open"), "samples"])];
    choose([row.dataset.row, ...(view.has("rows") ? chosenRows() : [])], { open });
    byId("samples").scrollIntoView();
  });
}
byId("source").addEventListener("change", ({ target }) => change({ source: target.value }));
byId("add").addEventListener("change", ({ target }) => choose([...chosenRows(), target.value]));
textBox("find");
painters.push(showSamples);
