"use strict";
// Text from the results only ever reaches the page through textContent.
const byId = (id) => document.getElementById(id);
const hasWords = (text, query) =>
  query.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const numeric = header.classList.contains("number");
  const startsLow = !numeric || header.cellIndex === 0;
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : startsLow;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => {
    const cell = row.cells[header.cellIndex];
    return numeric ? cell.dataset.value : cell.textContent;
  };
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (!a || !b) return !a - !b; // empty cells go last either way
    return (numeric ? a - b : a.localeCompare(b, "en", { numeric: true })) * (ascending ? 1 : -1);
  });
  body.append(...rows);
}

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => sortBy(header));
}

byId("filter").addEventListener("input", ({ target }) => {
  for (const row of document.querySelectorAll("tbody tr")) {
    const names = [...row.querySelectorAll(".model, .method, .dataset")].map((cell) => cell.textContent);
    row.hidden = names.length > 0 && !hasWords(names.join(" "), target.value);
  }
});

const data = JSON.parse(byId("data").textContent);

function showAnswers() {
  const source = data.sources[byId("source").value];
  const method = byId("method").value;
  byId("sentence").textContent = source ? source.text : "No source to show.";
  byId("answers").replaceChildren();
  for (const [column, texts, scores, domains, clusters] of source?.answers ?? []) {
    const run = data.columns[column];
    if (method && run.method !== method) continue;
    const card = add(byId("answers"), "article");
    add(card, "h3", run.model);
    add(card, "small", data.boards > 1 ? `${run.method}, leaderboard ${run.board}` : run.method);
    const valid = [...texts.keys()].filter((i) => texts[i]);
    for (const [n, cluster] of (clusters ?? [valid]).entries()) {
      if (clusters) {
        const labels = new Set(cluster.map((i) => domains[i]).filter(Boolean));
        add(card, "h4", `Cluster ${n + 1}${labels.size ? ": " : ""}${[...labels].join(", ")}`);
      }
      const list = add(card, "ul");
      for (const i of cluster) {
        const item = add(list, "li");
        if (scores) add(item, "b", scores[i] === null ? "unscored" : Math.round(10 * scores[i]) / 10);
        item.append(texts[i]);
      }
    }
    if (valid.length < texts.length) add(card, "p", `${texts.length - valid.length} of ${texts.length} are empty.`);
  }
}

function listSources() {
  byId("source").replaceChildren();
  for (const [i, source] of data.sources.entries()) {
    if (hasWords(source.text, byId("find").value)) {
      add(byId("source"), "option", `${source.dataset}: ${source.text.slice(0, 120)}`).value = i;
    }
  }
  showAnswers();
}

const methods = [...new Set(data.columns.map((run) => run.method))].sort();
add(byId("method"), "option", "all").value = "";
for (const method of methods) add(byId("method"), "option", method).value = method;
if (data.columns.length > 12) byId("method").value = methods.includes("base") ? "base" : methods[0];
byId("find").addEventListener("input", listSources);
byId("source").addEventListener("change", showAnswers);
byId("method").addEventListener("change", showAnswers);
listSources();
