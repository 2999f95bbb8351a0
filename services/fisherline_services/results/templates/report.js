// Search, filter and paging. Without this script the report simply lists every row.
"use strict";
const PAGE_ROWS = 50;
const number = (value) => value.toLocaleString("en");

// A case's charts and tables are left out, or any number would match nearly every case.
function searchText(row) {
  const parts = row.matches("details") ? row.querySelectorAll("summary, .files, .warning") : [row];
  return Array.from(parts, (part) => part.textContent).join("\n").toLowerCase();
}

// Set before the rows arrive, so that the browser never lays out all of them.
document.documentElement.classList.add("paged");

class PagedList {
  constructor(section) {
    this.rows = [...section.querySelectorAll(".row")];
    this.shown = [];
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
  }

  filter(phrase, outcomes) {
    if (phrase) this.texts ??= this.rows.map(searchText);
    this.matches = this.rows.filter(
      (row, index) =>
        (!outcomes || outcomes.split(" ").includes(row.dataset.outcome)) &&
        (!phrase || this.texts[index].includes(phrase)),
    );
    this.turnTo(0);
  }

  turnTo(first, length = PAGE_ROWS) {
    this.first = first;
    this.show(this.matches.slice(first, first + length));
    const [last, found] = [first + this.shown.length, this.matches.length];
    const range = found ? `${number(first + 1)} to ${number(last)} of ${number(found)}` : "None";
    const hidden = this.rows.length - found;
    this.status.textContent = hidden ? `${range} (${number(hidden)} filtered out)` : range;
    this.previous.disabled = first === 0;
    this.next.disabled = last === found;
    this.previous.hidden = this.next.hidden = found <= PAGE_ROWS;
  }

  show(rows) {
    for (const row of this.shown) row.classList.remove("on-page");
    for (const row of rows) row.classList.add("on-page");
    this.shown = rows;
  }
}

addEventListener("DOMContentLoaded", () => {
  const lists = [...document.querySelectorAll("section")].map((each) => new PagedList(each));
  if (!lists.length) return;
  const [search, outcome] = ["search", "outcome"].map((id) => document.getElementById(id));
  const on = (selector, event, action) =>
    document.querySelector(selector)?.addEventListener(event, action);
  const filter = () => {
    for (const list of lists) list.filter(search.value.trim().toLowerCase(), outcome.value);
  };
  const choose = (outcomes) => {
    [search.value, outcome.value] = ["", outcomes];
    filter();
  };
  const setOpen = (selector, open) => {
    for (const row of document.querySelectorAll(selector)) row.open = open;
  };

  on("#search", "input", filter);
  on("#outcome", "change", filter);
  on("#show-unanswered", "click", () => choose("unclear unsuitable failed"));
  on("[href='#problems']", "click", () => choose(""));
  on("#open-all", "click", () => setOpen("details.on-page", true));
  on("#close-all", "click", () => setOpen("details[open]", false));
  // Paper has no Next button, so it gets every row that the filter lets through.
  addEventListener("beforeprint", () => lists.forEach((list) => list.turnTo(0, Infinity)));
  addEventListener("afterprint", filter);
  filter();
});
