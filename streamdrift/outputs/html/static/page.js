// Keeps the page current by patching it, so that scroll, focus, selection and open features stay.

const REFRESH_MS = 3000;
const rows = document.getElementById("rows");
const filter = document.getElementById("filter");
const outcomes = document.getElementById("performance");
const query = rows.dataset.query;
let plotly;

async function load(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The chart library is large, so it is fetched when there is first something to draw.
function loadPlotly() {
  return (plotly ??= new Promise((onload, fail) => {
    const onerror = (error) => { plotly = undefined; fail(error); };
    const script = document.createElement("script");
    document.head.append(Object.assign(script, { src: "static/plotly.min.js", onload, onerror }));
  }));
}

// What a part says about the model's state, as opposed to its figures.
function judgement(part) {
  const marks = part.querySelectorAll("h2, .badge, .dot, [data-show]");
  return [...marks].map((mark) => mark.className + mark.textContent).join();
}

// Figures wait while the reader has text selected in them. A change of judgement never waits.
function patch(old, fresh) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(old, true);
  if (old.innerHTML === fresh.innerHTML) return;
  if (selected && judgement(old) === judgement(fresh)) return;
  const focusable = () => [...old.querySelectorAll("a, button")];
  const focused = focusable().indexOf(document.activeElement);
  old.replaceChildren(...fresh.childNodes);
  focusable()[focused]?.focus({ preventScroll: true });
}

// Text is patched in `parts`, and charts are redrawn where they stand.
async function update(panel, fresh, parts) {
  const plots = () => [...panel.querySelectorAll(".plot")];
  const figures = [...fresh.querySelectorAll(".plot")].map((plot) => JSON.parse(plot.dataset.figure));
  if (figures.length) await loadPlotly();
  const [old, wanted] = [panel, fresh].map((each) => each.querySelectorAll(parts));
  keepingPlace(() => {
    if (old.length === wanted.length && plots().length === figures.length) {
      old.forEach((part, at) => patch(part, wanted[at]));
    } else {
      plots().forEach((plot) => window.Plotly?.purge(plot));
      panel.replaceChildren(...fresh.childNodes);
    }
  });
  await Promise.all(plots().map((plot, at) => draw(plot, figures[at])));
}

async function fill(feature) {
  const [fresh] = await Promise.all([load(`feature?${query}&name=${feature.dataset.key}`), loadPlotly()]);
  await update(feature.querySelector(".panel"), fresh.body, ".facts, figcaption, .bins table");
}

function showOutcomes(page) {
  return update(outcomes, page.getElementById(outcomes.id), "[data-part]");
}

// What is above may grow or shrink. The first feature in view stays where it is.
function keepingPlace(change) {
  const inView = (row) => row.getBoundingClientRect().bottom > 0;
  const anchor = scrollY > 0 && [...rows.children].find(inView);
  const before = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor && anchor.isConnected && before < innerHeight) {
    scrollBy(0, anchor.getBoundingClientRect().top - before);
  }
}

function patchRows(freshRows) {
  const known = new Map([...rows.children].map((row) => [row.dataset.key, row]));
  const wanted = freshRows.map((fresh) => {
    const row = known.get(fresh.dataset.key);
    known.delete(fresh.dataset.key);
    if (!row) return rows.appendChild(fresh);
    row.className = fresh.className;
    patch(row.firstElementChild, fresh.firstElementChild);
    return row;
  });
  known.forEach((row) => row.remove());
  // Rows are sorted again only when nobody is in the middle of them.
  const reading = rows.querySelector(".feature[open], :focus-visible") || rows.getBoundingClientRect().top < 0;
  if (!reading && wanted.some((row, at) => row !== rows.children[at])) rows.append(...wanted);
  applyFilter();
}

function applyFilter() {
  const text = filter.value.trim().toLowerCase();
  for (const row of rows.children) {
    row.hidden = !decodeURIComponent(row.dataset.key).toLowerCase().includes(text);
  }
}

async function refresh() {
  const fresh = await load(`?${query}`);
  document.title = fresh.title;
  keepingPlace(() => {
    for (const part of document.querySelectorAll("[data-live]")) patch(part, fresh.getElementById(part.id));
    patchRows([...fresh.getElementById("rows").children]);
  });
  await Promise.all([showOutcomes(fresh), ...[...rows.querySelectorAll(".feature[open]")].map(fill)]);
}

async function reportingFailure(work) {
  const answered = await work.then(() => true, () => false);
  keepingPlace(() => { document.getElementById("offline").hidden = answered; });
}

async function keepRefreshing() {
  if (!document.hidden) await reportingFailure(refresh());
  setTimeout(keepRefreshing, REFRESH_MS);
}

filter.addEventListener("input", applyFilter);
rows.addEventListener("toggle", ({ target }) => {
  if (target.matches(".feature[open]")) reportingFailure(fill(target));
}, true);
document.addEventListener("click", ({ target }) => {
  const row = [...rows.children].find((each) => each.dataset.key === target.dataset?.show);
  if (!row) return;
  filter.value = "";
  applyFilter();
  row.open = true;
  row.scrollIntoView();
});
reportingFailure(showOutcomes(document));
setTimeout(keepRefreshing, REFRESH_MS);
