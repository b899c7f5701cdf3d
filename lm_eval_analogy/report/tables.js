// Sorting and filtering the tables.
const grids = all("table.grid").map((table) => ({
  table,
  sorted: "",
  rows: [...table.tBodies[0].rows].map((row) => ({
    row,
    names: [".model", ".method", ".dataset"].map((kind) => folded(row.querySelector(kind)?.textContent ?? "")),
  })),
}));
const named = grids.filter(({ table }) => table.matches(".named"));

function sort(grid) {
  const wanted = view.get(`sort-${grid.table.id}`) ?? "";
  if (wanted === grid.sorted) return;
  grid.sorted = wanted;
  const [column, way] = wanted.split("-");
  const headers = [...grid.table.tHead.rows[0].cells];
  const header = headers[column];
  for (const other of headers) other.removeAttribute("aria-sort");
  const rows = grid.rows.map(({ row }) => row);
  if (header) {
    header.setAttribute("aria-sort", way === "up" ? "ascending" : "descending");
    const numeric = header.matches(".number");
    const key = ({ cells }) => (numeric ? cells[column].dataset.value : cells[column].textContent);
    rows.sort((first, second) => {
      const [a, b] = [key(first), key(second)];
      if (!a || !b) return !a - !b; // empty cells go last either way
      return (numeric ? a - b : a.localeCompare(b, "en", { numeric: true })) * (way === "up" ? 1 : -1);
    });
  }
  grid.table.tBodies[0].append(...rows);
}

for (const { table } of grids) {
  for (const header of table.tHead.rows[0].cells) {
    header.addEventListener("click", () => {
      const before = header.getAttribute("aria-sort");
      const startsLow = !header.matches(".number") || /^(rank|row|p)$/.test(header.textContent);
      const up = before ? before === "descending" : startsLow;
      change({ [`sort-${table.id}`]: `${header.cellIndex}-${up ? "up" : "down"}` });
      if (table.getBoundingClientRect().top < 0) table.parentNode.scrollIntoView();
    });
  }
  // A table that fits needs no scrolling box, and its headings can then follow the page.
  const box = table.parentNode;
  new ResizeObserver(() => box.classList.toggle("fits", table.offsetWidth <= box.clientWidth)).observe(box);
}

// Words narrow a search. Where that leaves no row, two models or two methods mean either.
function matcher(query) {
  const rows = named.flatMap((grid) => grid.rows);
  const has = (names, word) => names.some((name) => name.includes(word));
  const narrow = (names) => query.every((word) => has(names, word));
  if (rows.some(({ names }) => narrow(names))) return narrow;
  const kinds = Map.groupBy(query, (word) =>
    [0, 1, 2].find((kind) => rows.some(({ names }) => names[kind].includes(word))),
  );
  return (names) => [...kinds.values()].every((either) => either.some((word) => has(names, word)));
}

function filter() {
  const text = view.get("filter") ?? "";
  const matchers = text.split(",").map(words).filter((query) => query.length).map(matcher);
  const counts = named.map(({ table, rows }) => {
    for (const { row, names } of rows) row.hidden = matchers.length > 0 && !matchers.some((match) => match(names));
    const count = `${rows.filter(({ row }) => !row.hidden).length} of ${rows.length} rows`;
    const note = table.parentNode.previousElementSibling;
    note.hidden = !matchers.length;
    note.textContent = `${count} match the filter “${text}”. `;
    add(note, "button", "Show all").addEventListener("click", () => change({ filter: "" }));
    return count;
  });
  byId("reach").textContent = matchers.length
    ? `${counts[0] ?? "No rows"} in the first table. It also filters ${counts.length - 1} others.`
    : "";
}

byId("filter").addEventListener("input", () => {
  if (!listed("open").length) view.set("open", "ranking");
});
textBox("filter");
painters.push(() => grids.forEach(sort), filter);
