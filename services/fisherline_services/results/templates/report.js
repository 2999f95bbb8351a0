// Search, filter, sorting and paging. Without this script the report simply lists every row.
"use strict";
const PAGE_ROWS = 50;
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ" };
const number = (value) => value.toLocaleString("en");
const byText = new Intl.Collator("en", { numeric: true, sensitivity: "base" }).compare;

// Without case, accents, spaces and punctuation. Line breaks stay, to keep cells apart.
const plain = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}\n]|[ʹ-ʿ]/gu, "")
    .replace(/[^\0-~]/g, (letter) => PLAIN_LETTERS[letter] ?? letter);

const cellsOf = (row) => (row.matches("details") ? row.firstElementChild : row).children;

// A case's score, charts and tables are left out, or any number would match nearly every case.
function searchText(row) {
  const cells = [...cellsOf(row)].filter((cell) => !cell.matches(".score"));
  const parts = [...cells, ...row.querySelectorAll(".files, .warning")];
  return plain(parts.map((part) => part.textContent).join("\n"));
}

// A cell is sorted by its exact value if it has one, or else by its text. An empty one has neither.
function sortValue(cell) {
  if (cell.matches(".score")) return cell.dataset.value ? Number(cell.dataset.value) : null;
  return cell.textContent.trim() || null;
}

// Set before the rows arrive, so that the browser never lays out all of them.
document.documentElement.classList.add("paged");

class PagedList {
  constructor(section) {
    this.rows = [...section.querySelectorAll(".row")];
    this.box = section.querySelector(".rows");
    this.shown = [];
    this.order = "";
    this.status = section.querySelector("[role=status]");
    [this.previous, this.next] = section.querySelectorAll("[data-step]");
    for (const button of [this.previous, this.next]) {
      button.addEventListener("click", () => {
        this.turnTo(this.first + PAGE_ROWS * button.dataset.step);
        section.tabIndex = -1;
        section.focus({ preventScroll: true });
        section.scrollIntoView();
      });
    }
    this.headings = [...section.querySelectorAll("[role=columnheader]")];
    this.headings.forEach((heading, column) =>
      heading.addEventListener("click", () => this.sortBy(column)),
    );
  }

  // Scores start from the highest and the rest from the first. Empty cells always come last.
  sortBy(column) {
    const heading = this.headings[column];
    const [isScore, before] = [heading.matches(".score"), heading.getAttribute("aria-sort")];
    const order = (before ? before === "ascending" : isScore) ? "descending" : "ascending";
    const [sign, compare] = [order === "ascending" ? 1 : -1, isScore ? (a, b) => a - b : byText];
    const valued = this.rows.map((row) => [sortValue(cellsOf(row)[column]), row]);
    valued.sort(([a], [b]) =>
      a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
    );
    this.rows = valued.map(([, row]) => row);
    for (const each of this.headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);
    this.order = `, sorted by ${heading.textContent.toLowerCase()}, ${order}`;
    this.filter(...this.asked);
  }

  // The phrase as a whole is preferred. Failing that, its words may be in different cells.
  filter(phrase, outcomes) {
    this.asked = [phrase, outcomes];
    const rows = this.rows.filter((row) => !outcomes || outcomes.split(" ").includes(row.dataset.outcome));
    const having = (words) =>
      rows.filter((row) => words.every((word) => (row.searched ??= searchText(row)).includes(word)));
    this.matches = plain(phrase) ? having([plain(phrase)]) : rows;
    if (!this.matches.length) this.matches = having(phrase.split(/\s+/).map(plain));
    this.turnTo(0);
  }

  turnTo(first, length = PAGE_ROWS) {
    this.first = first;
    this.show(this.matches.slice(first, first + length));
    const [last, found] = [first + this.shown.length, this.matches.length];
    const range = found ? `${number(first + 1)} to ${number(last)} of ${number(found)}` : "None";
    const hidden = this.rows.length - found;
    this.status.textContent = range + (hidden ? ` (${number(hidden)} filtered out)` : "") + this.order;
    this.previous.disabled = first === 0;
    this.next.disabled = last === found;
    this.previous.hidden = this.next.hidden = found <= PAGE_ROWS;
  }

  show(rows) {
    for (const row of this.shown) row.classList.remove("on-page");
    for (const row of rows) {
      row.classList.add("on-page");
      if (this.order) this.box.append(row);
    }
    this.shown = rows;
  }
}

addEventListener("DOMContentLoaded", () => {
  const lists = [...document.querySelectorAll("section")].map((each) => new PagedList(each));
  if (!lists.length) return;
  const [search, outcome, named] = ["search", "outcome", "filter"].map((id) => document.getElementById(id));
  const on = (selector, event, action) =>
    document.querySelector(selector)?.addEventListener(event, action);
  const filter = () => {
    const phrase = search.value.trim();
    for (const list of lists) list.filter(phrase, outcome.value);
    const parts = [outcome.value && `outcome “${outcome.selectedOptions[0].text}”`, phrase && `search “${phrase}”`];
    named.textContent = `Filter: ${parts.filter(Boolean).join(" and ")}. Only the matching rows are listed. The totals are of the whole report.`;
    named.hidden = !parts.some(Boolean);
  };
  const choose = (outcomes) => {
    [search.value, outcome.value] = ["", outcomes];
    filter();
  };
  const setOpen = (rows, open) => rows.forEach((row) => (row.open = open));
  const all = (selector) => document.querySelectorAll(selector);

  on("#search", "input", filter);
  on("#outcome", "change", filter);
  on("#show-unanswered", "click", () => choose("unclear unsuitable failed held waiting"));
  on("#show-problems", "click", () => choose(""));
  on("#open-all", "click", () => setOpen(all("details.on-page"), true));
  on("#close-all", "click", () => setOpen(all("details.row[open]"), false));

  // Paper has no buttons, so it gets every row that the filter lets through, opened.
  let [opened, pages] = [[], null];
  addEventListener("beforeprint", () => {
    pages ??= lists.map((list) => list.first);
    for (const list of lists) list.turnTo(0, Infinity);
    opened = [...opened, ...all("details.on-page:not([open])")];
    setOpen(opened, true);
  });
  addEventListener("afterprint", () => {
    setOpen(opened, false);
    lists.forEach((list, index) => list.turnTo(pages?.[index] ?? 0));
    [opened, pages] = [[], null];
  });
  filter();
});
