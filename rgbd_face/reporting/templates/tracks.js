// `rows` are names.csv as `prepare` wrote it. `together[row]` are the rows that share a frame with it.
const { columns, numbers, rows, together } = JSON.parse(document.getElementById("sheet").textContent);
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const nameOf = (section) => one("input", section)?.value.normalize().trim().replace(/\s+/g, " ") ?? "";
const rowsIn = (section) => all("figure", section).map((figure) => Number(figure.dataset.row));
const say = (text) => { one("#message").textContent = text; };
let moving = null, unsaved = false;

function refresh() {
  const groups = all("main section"), names = new Set(groups.map(nameOf).filter(Boolean));
  groups.forEach((group) => group.classList.toggle("named", nameOf(group) !== ""));
  one("#names").replaceChildren(...[...names].map((name) => new Option(name)));
  one("#count").textContent = `${groups.filter(nameOf).length} of ${groups.length} groups named, as ${names.size} people`;
}

function changed() {
  unsaved = true;
  refresh();
}

function pickUp(figure) {
  moving?.classList.remove("moving");
  moving = figure;
  moving?.classList.add("moving");
  document.body.classList.toggle("moving", moving !== null);
}

const meets = (row, others) => (together[row] ?? []).some((other) => others.includes(other));

function move(figure, section) {
  if (section.id !== "dropped" && meets(figure.dataset.row, rowsIn(section))) {
    return say("That group has a track in the same frame as this one, so they are two people.");
  }
  const from = figure.closest("section");
  one(".tracks", section).append(figure);
  if (from.id !== "dropped" && !one("figure", from)) from.remove();
  pickUp(null);
  say("");
  changed();
}

function newGroup(after) {
  const section = one("section", one("template").content).cloneNode(true);
  section.dataset.group = 1 + all("main section").reduce((most, s) => Math.max(most, s.dataset.group), 0);
  one("strong", section).textContent = `Group ${section.dataset.group}`;
  if (after.id === "dropped") one("main").append(section);
  else after.after(section);
  return section;
}

function checkName(section) {
  const name = nameOf(section);
  const others = all("main section").filter((s) => name && s !== section && nameOf(s) === name);
  const clash = others.find((other) => rowsIn(section).some((row) => meets(row, rowsIn(other))));
  say(clash ? `Groups ${clash.dataset.group} and ${section.dataset.group} are both ${name}, but they appear in one frame.` : "");
}

function cell(value, isNumber) {
  // As in files/tables.py: an apostrophe keeps a spreadsheet from running or rewriting a cell.
  const text = isNumber ? value : value.replace(/^(?='*[-=+@\p{Nd}])/u, "'");
  return /[",;\t|\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  for (const section of all("main section, #dropped")) {
    for (const row of rowsIn(section)) {
      rows[row][columns.indexOf("subject")] = nameOf(section);
      rows[row][columns.indexOf("group")] = section.dataset.group ?? "";
    }
  }
  const line = (cells) => cells.map((value, n) => cell(value, numbers.includes(columns[n]))).join(",");
  const text = [columns, ...rows].map((cells) => `${line(cells)}\n`).join("");
  // Without a byte order mark, Excel would garble accents.
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "names.csv" }).click();
  unsaved = false;
  const folder = decodeURIComponent(new URL(".", location).pathname);
  say(`If your browser put names.csv in its downloads, move it to ${folder}, over the one there.`);
}

document.addEventListener("click", ({ target }) => {
  const figure = target.closest("figure"), section = target.closest("section");
  if (target.matches(".move")) pickUp(figure === moving ? null : figure);
  else if (target.matches(".drop")) move(figure, one("#dropped"));
  else if (target.matches(".here")) move(moving, section);
  else if (target.matches("#apart")) move(moving, newGroup(moving.closest("section")));
  else if (target.matches("#save")) save();
  else if (target.matches(".accept")) {
    one("input", section).value = target.value;
    checkName(section);
    changed();
  }
});
document.addEventListener("input", () => { unsaved = true; });
document.addEventListener("change", ({ target }) => {
  checkName(target.closest("section"));
  changed();
});
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape") pickUp(null);
  if (key === "Enter" && target.matches("input")) {
    target.closest("section").nextElementSibling?.querySelector("input").focus();
  }
});
document.addEventListener("dragstart", ({ target }) => pickUp(target.closest?.("figure") ?? null));
document.addEventListener("dragend", () => pickUp(null));
document.addEventListener("dragover", (event) => moving && event.preventDefault());
document.addEventListener("drop", (event) => {
  const section = event.target.closest("section");
  if (moving) event.preventDefault();
  if (moving && section) move(moving, section);
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
refresh();
