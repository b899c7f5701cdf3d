// The address holds the view, and the page is drawn from it alone.
// Text from the results only ever reaches the page through textContent.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const painters = [];
let view = new URLSearchParams();

function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

// Without case, accents and punctuation, so that a plain apostrophe finds a curly one.
const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\p{M}'‘’ʼ`´"“”„]/gu, "").replace(/\p{Pd}/gu, "-");
const words = (text) => folded(text).split(/\s+/).filter(Boolean);
const listed = (name) => (view.get(name) ?? "").split(",").filter(Boolean);

function paint() {
  for (const painter of painters) painter();
}

function show() {
  view = new URLSearchParams(location.hash.slice(1));
  paint();
}

function change(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (String(value)) view.set(name, value);
    else view.delete(name);
  }
  history.replaceState(null, "", `#${view}`);
  paint();
}

function textBox(id) {
  byId(id).addEventListener("input", ({ target }) => change({ [id]: target.value }));
  painters.push(() => {
    const value = view.get(id) ?? "";
    if (byId(id).value !== value) byId(id).value = value;
  });
}

const folds = all("details[id]");
painters.push(() => {
  for (const fold of folds) fold.open = listed("open").includes(fold.id);
});
for (const fold of folds) {
  fold.firstElementChild.addEventListener("click", (event) => {
    event.preventDefault();
    const others = listed("open").filter((id) => id !== fold.id);
    change({ open: fold.open ? others : [...others, fold.id] });
  });
}
addEventListener("beforeprint", () => {
  for (const fold of folds) fold.open ||= fold.matches(".section");
});
for (const event of ["hashchange", "pageshow", "afterprint"]) addEventListener(event, show);
