"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const search = document.getElementById("search");

// Show a list's items that match the search, up to its limit.
function refresh(pager) {
  const list = document.getElementById(pager.dataset.list);
  const query = "searched" in list.dataset ? search.value.trim().toLowerCase() : "";
  const limit = Number(pager.dataset.limit);
  let matches = 0;
  for (const item of list.children) {
    const found = `${item.dataset.name} ${item.dataset.about ?? ""}`.toLowerCase().includes(query);
    matches += found;
    item.classList.toggle("more", !found || matches > limit);
  }
  const total = `${matches.toLocaleString("en")} ${pager.dataset.noun}${matches === 1 ? "" : "s"}`;
  const matching = query ? ` matching “${search.value.trim()}”` : "";
  pager.querySelector("span").textContent =
    matches > limit ? `The first ${limit} of ${total}${matching}.` : query && `${total}${matching}.`;
  pager.querySelector("button").hidden = matches <= limit;
}

const refreshAll = () => all(".pager").forEach(refresh);

// Names sort upwards first and measures downwards. Empty cells stay last either way.
function sort(heading) {
  const table = heading.closest("table");
  const column = heading.cellIndex;
  const was = heading.getAttribute("aria-sort");
  const ascending = was ? was === "descending" : column === 0;
  all("[aria-sort]", table).forEach((each) => each.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compare = column ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  const rows = [...table.tBodies[0].rows].map((row) => ({
    row,
    key: column ? row.cells[column].dataset.value : row.dataset.name,
  }));
  rows.sort((a, b) => !a.key - !b.key || (ascending ? 1 : -1) * compare(a.key, b.key));
  table.tBodies[0].replaceChildren(...rows.map((each) => each.row));
  refreshAll();
}

search.addEventListener("input", refreshAll);

for (const button of all(".sortable th button")) {
  button.addEventListener("click", () => sort(button.parentElement));
}

for (const pager of all(".pager")) {
  pager.querySelector("button").addEventListener("click", () => {
    pager.dataset.limit = Infinity;
    refresh(pager);
  });
}

for (const map of all(".heat")) {
  map.parentElement.scrollLeft = map.scrollWidth; // on a small screen, start at the newest columns
  const columns = map.dataset.columns.split("|");
  map.addEventListener("mouseover", ({ target }) => {
    if (target.tagName !== "TD") return;
    const parts = [target.parentElement.dataset.name, columns[target.cellIndex - 1], target.textContent.trim()];
    target.title = parts.filter(Boolean).join(" · ");
  });
}

// A line would otherwise break at a date's hyphens.
for (const prose of all(".headline p, #findings p")) {
  const whole = (date) => Object.assign(document.createElement("span"), { className: "day", textContent: date });
  const pieces = prose.textContent.split(/(\d{4}-\d\d-\d\d)/);
  prose.replaceChildren(...pieces.map((piece, at) => (at % 2 ? whole(piece) : piece)));
}

addEventListener("beforeprint", () => all("#audit details").forEach((each) => (each.open = true)));
