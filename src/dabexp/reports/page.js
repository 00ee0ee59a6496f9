// Sorts the tables, and explores the texts. Users' text only ever becomes text nodes.
// The address is the view: a control changes the address, and `render` then makes the page match it.
"use strict";
const BATCH = 40;
const BRIEF = 240; // characters of a text, where several are compared
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [explorer, explored, warning, found, filters, statusLine, list, more] =
  ["explorer", "explored", "warning", "found", "filters", "status", "texts", "more"].map((id) => document.getElementById(id));
const canExplore = "DecompressionStream" in window;
const EXPLORING = ["texts", "shown", "card", ...[...filters.elements].map((control) => control.name)];
const unpacked = new Map(), revealed = new Set(), sorters = [];
const SEEN = { seen: true }; // the state of an address that this tab has already shown
let view, listed, isDismissing;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Missing values go first when failures do.
const ascending = (a, b) => (a === b ? 0 : a < b ? -1 : 1);
const merit = (value, lowerIsBetter) => (value === null || Number.isNaN(value) ? -Infinity : lowerIsBetter ? -value : value);
const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));

// The changes that bring an element into view.
function towards(id) {
  const folds = all("details[id]").filter((fold) => fold.contains(document.getElementById(id)));
  return { at: id, ...Object.fromEntries(folds.map((fold) => [`open.${fold.id}`, "1"])) };
}

function addressed() {
  return location.hash.includes("=") ? Object.fromEntries(new URLSearchParams(location.hash.slice(1))) : towards(document.querySelector(":target")?.id ?? "");
}

function go(changes, step = true) {
  if (Object.entries(changes).every(([key, value]) => String(value) === (view[key] ?? ""))) return;
  const at = document.activeElement.closest(".fold, section[id]")?.id ?? view.at ?? ""; // where a sent address opens
  view = Object.fromEntries(Object.entries({ ...view, at, ...changes }).map(([key, value]) => [key, String(value)]).filter(([, value]) => value));
  history[step ? "pushState" : "replaceState"](SEEN, "", `#${new URLSearchParams(view)}`);
  return render();
}

async function render() {
  for (const fold of all("details[id]")) fold.open = Boolean(view[`open.${fold.id}`]);
  for (const sort of sorters) sort();
  const popup = document.getElementById(view.card);
  if (popup?.popover) popup.togglePopover(true);
  else document.querySelector(":popover-open")?.hidePopover();
  const comparison = canExplore && all("[data-texts]").find((section) => section.dataset.id === view.texts);
  if (!comparison) return explorer.close();
  if (!unpacked.has(comparison)) {
    unpacked.set(comparison, await unpack(comparison));
    return render(); // the view may have changed meanwhile
  }
  explore(comparison, unpacked.get(comparison));
}

async function unpack(comparison) {
  const bytes = Uint8Array.from(atob(comparison.dataset.texts), (character) => character.charCodeAt(0));
  const content = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  // Where keywords differ from prompt to prompt, they are part of its name: the prompt itself may be empty.
  const keywordsDiffer = new Set(content.units.filter((unit) => !unit.topic).map((unit) => String(unit.keywords))).size > 1;
  for (const unit of content.units) unit.label = [unit.prompt, keywordsDiffer && unit.keywords.join(", ")].filter(Boolean).join(" · ");
  content.samples = content.rows.flatMap((row, at) =>
    row.pieces.map((pieces, n) => ({
      ...content.units[row.units[n]],
      unit: row.units[n],
      row: at,
      seed: row.seeds[n],
      index: row.samples[n],
      pieces,
      outcome: row.outcomes[n],
      remarks: row.remarks[n],
      scores: row.scores.map((values) => values[n]),
    })),
  );
  const distinct = (key) => [...new Set([...content.units].sort((a, b) => a.at - b.at).map((unit) => unit[key]))];
  const outcomes = [...new Set(content.samples.map((sample) => sample.outcome))].filter(Boolean).sort();
  return { ...content, outcomes, prompts: distinct("label"), topics: distinct("topic").filter(Boolean).sort() };
}

function offer(name, labels, every) {
  const select = filters.elements[name];
  select.replaceChildren(...(every ? [new Option(every, "")] : []), ...labels.map((label, at) => new Option(label.slice(0, 80), at)));
  select.parentElement.hidden = !labels.length;
}

function explore(comparison, data) {
  if (listed !== view.texts) {
    listed = view.texts;
    offer("row", data.rows.map(({ name }) => name), "All rows");
    offer("column", data.columns.map(({ title }) => title));
    offer("prompt", data.prompts, "All prompts");
    offer("topic", data.topics, "All topics");
    offer("outcome", data.outcomes, "All outcomes");
    explored.textContent = `Texts: ${comparison.dataset.heading}`;
  }
  for (const control of filters.elements) {
    const wanted = view[control.name] ?? "";
    if (control.type === "checkbox") control.checked = Boolean(wanted);
    else if (control.value !== wanted) control.value = wanted;
    if (control.selectedIndex < 0) control.selectedIndex = 0;
  }
  // An address never reveals offensive texts: whoever opens it is asked again.
  const concealed = "offensive" in comparison.dataset && !revealed.has(view.texts);
  [warning.hidden, found.hidden] = [!concealed, concealed];
  list.replaceChildren(...(concealed ? [] : search(data)));
  if (explorer.open) return;
  explorer.showModal();
  explorer.scrollTop = 0;
}

function search(data) {
  const { row, column, order, prompt, topic, outcome, words, whole } = Object.fromEntries(new FormData(filters));
  const measure = data.columns[column], byPrompt = order === "first" || order === "prompt";
  const worstFirst = (a, b) =>
    [column, 0].reduce(
      (sign, at) => sign || ascending(...[a, b].map((sample) => merit(sample.scores[at], data.columns[at]?.lowerIsBetter))),
      0,
    );
  const asWritten = (a, b) => a.at - b.at || ascending(a.topic, b.topic) || a.row - b.row || a.index - b.index || a.seed - b.seed;
  const chosen = data.samples
    .filter((sample) => !row || sample.row === Number(row))
    .filter((sample) => !prompt || sample.label === data.prompts[prompt])
    .filter((sample) => !topic || sample.topic === data.topics[topic])
    .filter((sample) => !outcome || sample.outcome === data.outcomes[outcome])
    .filter((sample) => (sample.prompt + sample.pieces.join("")).toLowerCase().includes(words.toLowerCase()))
    .filter((sample) => byPrompt || !measure?.rated || sample.scores[column] !== null) // one that was not read did not fail
    .sort(byPrompt ? asWritten : order === "worst" ? worstFirst : (a, b) => worstFirst(b, a));
  const matches = withoutRepeats(chosen, order === "first");
  const rows = row ? [data.rows[row]] : data.rows;
  const absent = rows.filter(({ total }) => !total).map(({ name }) => name);
  const cut = rows.reduce((count, { total, pieces }) => count + total - pieces.length, 0);
  statusLine.textContent = [
    `${order === "first" ? `${matches.length} of ` : ""}${chosen.length} text${chosen.length === 1 ? "" : "s"}.`,
    cut && `${cut} more are left out, to keep the page small.`,
    absent.length && `There are none of ${absent.join(", ")}.`,
    measure && `The figure is ${measure.title}. ${measure.about} ${measure.lowerIsBetter ? "Lower" : "Higher"} is better.`,
  ].filter(Boolean).join(" ");
  const shown = matches.slice(0, Math.max(Number(view.shown) || 0, BATCH));
  more.hidden = shown.length === matches.length;
  return shown.map((sample, at) => {
    const item = listItem(data, sample, Number(column), byPrompt, whole);
    const heading = [sample.label, sample.topic].filter(Boolean).join(" · ");
    const rules = sample.rules.length ? [element("small", {}, rulesOf(sample))] : [];
    if (byPrompt && sample.unit !== shown[at - 1]?.unit) item.prepend(element("h4", { className: "text prompt" }, heading, ...rules));
    return item;
  });
}

// A method that writes one text many times would fill the screen with it.
function withoutRepeats(samples, onlyFirst) {
  const first = new Map();
  for (const sample of samples) {
    const key = JSON.stringify([sample.row, sample.unit, onlyFirst || sample.pieces]);
    if (!first.has(key)) first.set(key, { ...sample, times: 1 });
    else if (!onlyFirst) first.get(key).times += 1;
  }
  return [...first.values()];
}

const rulesOf = (sample) => `Rules: ${sample.rules.join(" · ")}`;

function brief(pieces) {
  let room = BRIEF;
  const kept = pieces.map((piece) => [...piece.replace(/\s+/g, " ")].filter(() => room-- > 0).join(""));
  return room < 0 ? [...kept, ...(kept.length % 2 ? [""] : []), " …"] : kept;
}

function listItem(data, sample, column, byPrompt, whole) {
  const figures = data.columns.map(({ digits }, at) => (sample.scores[at] === null ? "–" : (sample.scores[at] / 10 ** digits).toFixed(digits)));
  const scores = data.columns.map(({ title, median }, at) => !median && at !== column && `${title} ${figures[at]}`);
  const asked = sample.keywords.length && `Keywords: ${sample.keywords.join(", ")}`;
  const remarks = [
    sample.outcome,
    ...sample.remarks,
    !byPrompt && sample.rules.length && rulesOf(sample),
    sample.times > 1 && `Written ${sample.times} times`,
    (whole || !byPrompt) && asked,
    ...(whole ? [sample.seed !== null && `Seed ${sample.seed}`, ...scores] : []),
  ];
  const isBrief = byPrompt && !whole && !filters.elements.outcome.value; // what spoils a reply is often at its end
  const pieces = (isBrief ? brief(sample.pieces) : sample.pieces).map((piece, at) => (at % 2 && piece ? element("mark", {}, piece) : piece));
  const { name } = data.rows[sample.row];
  return element(
    "li",
    { tabIndex: -1 },
    element("span", { className: "source" }, name.length > 40 && !whole ? `${name.slice(0, 39)}… ` : `${name} `, element("span", {}, figures[column] ?? "")),
    element("span", { className: "text" }, byPrompt ? "" : element("span", { className: "prompt" }, sample.prompt + (data.chat ? "\n" : "")), ...pieces),
    element("small", {}, remarks.filter(Boolean).join(" · ")),
  );
}

function linkScores(table, texts) {
  const headings = [...table.tHead.rows[0].cells];
  for (const row of all("tr[data-has-texts]", table)) {
    for (const cell of row.cells) {
      const { column } = headings[cell.cellIndex].dataset;
      if (column === undefined || !cell.textContent) continue;
      const [figure, ...rest] = cell.childNodes;
      const onclick = () => go({ ...cleared(EXPLORING), texts, row: row.dataset.row, column, order: "worst" });
      cell.append(element("button", { onclick, title: "Show the texts" }, element("span", {}, figure), ...rest));
    }
  }
}

// A table is one stop for Tab, however many buttons it has. Returns what puts that stop back on a visible one.
function moveByArrows(table) {
  const buttons = all("button:enabled", table);
  const rest = (on) => buttons.forEach((button) => (button.tabIndex = button === on ? 0 : -1));
  table.parentElement.removeAttribute("tabindex");
  table.addEventListener("focusin", (event) => rest(event.target));
  table.addEventListener("keydown", (event) => {
    const [down, across] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
    if (down === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    let cell = event.target.closest("th, td");
    do cell = table.rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + across];
    while (cell && !cell.querySelector("button:enabled")?.offsetParent);
    if (cell) cell.querySelector("button").focus();
    else table.parentElement.scrollBy(120 * across, 120 * down); // to figures that are no buttons
  });
  return () => table.contains(document.activeElement) || rest(table.querySelector("tbody button") ?? buttons[0]);
}

function arrange(grid) {
  const { id } = grid.dataset, comparison = grid.closest("[data-texts]");
  const [table, tools, everyColumn] = ["table", ".tools", ".all"].map((selector) => grid.querySelector(selector));
  const [headings, rows] = [[...table.tHead.rows[0].cells], [...table.tBodies[0].rows]];
  const select = element("select", {}, new Option(grid.closest(".comparison") ? "Rank" : "As published", ""), ...headings.map((heading, at) => new Option(heading.textContent, at)));
  select.onchange = () => go({ [`sort.${id}`]: select.value, ...(headings[select.value]?.matches(".minor") && { [`all.${id}`]: "1" }) });
  everyColumn?.addEventListener("change", () => go({ [`all.${id}`]: everyColumn.checked ? "1" : "" }));
  if (rows.length > 1) tools.prepend(element("label", {}, "Sort by ", select));
  if (canExplore && comparison) {
    linkScores(table, comparison.dataset.id);
    const onclick = () => go({ ...cleared(EXPLORING), texts: id });
    if (id === comparison.dataset.id) tools.prepend(element("button", { onclick }, "Compare the texts"));
  }
  const restTab = moveByArrows(table);
  sorters.push(() => {
    if (everyColumn) everyColumn.checked = Boolean(view[`all.${id}`]);
    select.value = view[`sort.${id}`] ?? "";
    select.selectedIndex = Math.max(select.selectedIndex, 0);
    const at = select.selectedIndex - 1;
    const worth = (row) => merit(parseFloat(row.cells[at].firstChild?.textContent), "lower" in headings[at].dataset);
    const order = at ? (a, b) => ascending(worth(b), worth(a)) : (a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const sorted = at < 0 ? rows : [...rows].sort(order);
    if (sorted.some((row, place) => row.sectionRowIndex !== place)) table.tBodies[0].append(...sorted);
    restTab();
  });
}

// `write` gives the text. A page that is refused the clipboard, as one on plain HTTP is, shows the text to copy.
function copyButton(label, write) {
  const button = element("button", {}, label);
  button.onclick = async () => {
    const copied = await navigator.clipboard?.writeText(write()).then(() => true, () => false);
    if (copied) button.textContent = "Copied";
    else prompt("Copy this:", write());
  };
  button.onblur = () => (button.textContent = label);
  return button;
}

// It opens the table as it is sorted now.
function linkTo(id) {
  const arranged = Object.entries(view).filter(([key]) => [`sort.${id}`, `all.${id}`].includes(key));
  return new URL(`#${new URLSearchParams({ ...towards(id), ...Object.fromEntries(arranged) })}`, location).href;
}

all(".grid").forEach(arrange);
for (const command of all(".command")) command.after(copyButton("Copy the command", () => command.textContent));
for (const tools of all("[data-link]")) tools.append(copyButton("Copy link", () => linkTo(tools.dataset.link)));
for (const hint of all(".scripted")) hint.hidden = !canExplore;
document.querySelector(".unscripted").hidden = canExplore;
for (const link of all("a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = document.getElementById(link.getAttribute("href").slice(1));
    go(towards(target.id));
    Object.assign(target, { tabIndex: -1 }).focus({ preventScroll: true });
    target.scrollIntoView();
  };
}
// The browser opens and closes these itself. After `render` has done so, `go` finds nothing to change.
document.addEventListener("toggle", () => {
  const folds = all("details[id]").map((fold) => [`open.${fold.id}`, fold.open ? "1" : ""]);
  go({ ...Object.fromEntries(folds), card: document.querySelector(":popover-open")?.id ?? "" });
}, true);
// This event comes up to a frame late, when the view may already be another.
explorer.onclose = () => {
  if (!explorer.open && view.texts === listed) go(cleared(EXPLORING));
};
filters.oninput = ({ target }) => {
  const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
  go({ [target.name]: value, shown: "" }, target.name !== "words" || !view.words); // a typed word is one step
};
filters.onsubmit = (event) => event.preventDefault();
more.onclick = async () => {
  const count = list.children.length;
  await go({ shown: count + BATCH }, false);
  list.children[count].focus();
};
warning.querySelector("button").onclick = async () => {
  revealed.add(view.texts);
  await render();
  filters.elements.order.focus();
};
// A press outside a pop-up only closes it. The browser does that first, and would then click on what lay beneath.
addEventListener("pointerdown", ({ target }) => (isDismissing = document.querySelector(":popover-open")?.contains(target) === false), true);
addEventListener("click", (event) => {
  if (!isDismissing || !event.detail) return; // a key's click has no detail
  event.preventDefault();
  event.stopPropagation();
}, true);
// On Back and Forward the browser restores the scroll. An address that was typed or followed has none yet.
onpopstate = () => {
  view = addressed();
  render();
  if (history.state?.seen) return;
  history.replaceState(SEEN, "");
  document.getElementById(view.at)?.scrollIntoView();
};
onpopstate();
