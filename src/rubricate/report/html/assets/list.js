// The list of responses with its controls. They only change the address, and `update` shows it.
"use strict";

if (store.entries.length) {
  const { entries, worth } = store;
  const PAGE = 100;
  const CONTROLS = ["order", "from", "verdict", "search"];
  const ORDERS = {
    hacked: [(e) => -(e.hacked ?? -1)],
    padded: [(e) => -(e.filler ?? -1)],
    best: [(e) => -(worth(e) ?? -Infinity)],
    worst: [(e) => worth(e) ?? Infinity, (e) => e.raw ?? 0],
    precision: [(e) => e.precision ?? Infinity],
    longest: [(e) => -e.length],
    unscored: [(e) => e.reward !== null],
    file: [(e) => e.number],
  };
  const list = byId("list");
  let listed = [];
  let listedFor = null;
  let drawn = { first: 0, end: 0 };
  let latest = 0;

  async function update(view) {
    const turn = ++latest;
    const isStale = () => turn !== latest;
    const filter = store.filters[view.criterion];
    setControls(view, filter);
    const wanted = JSON.stringify([...CONTROLS, "criterion"].map((name) => view[name]));
    if (wanted !== listedFor) {
      const found = await matching(view, filter, isStale);
      if (isStale()) return;
      [listed, listedFor] = [d3.sort(found, ...ORDERS[byId("order").value], (e) => e.number), wanted];
      drawRows(0, PAGE);
      list.scrollTop = 0;
    }
    byId("count").textContent = `${count(listed.length)} of ${count(entries.length)}`;
    const selected = entries[view.response] ?? listed[0];
    const comparing = Boolean(selected && view.compare);
    let content = make("p", "note", "No response matches.");
    if (selected) content = await (comparing ? groupView.render(selected, entries[view.beside]) : responseView.render(selected, filter));
    if (isStale()) return;
    list.hidden = comparing;
    mark(selected);
    showDetail(content, JSON.stringify([selected?.number, comparing, view.beside, view.criterion]));
  }

  function setControls(view, filter) {
    for (const name of CONTROLS) {
      const control = byId(name);
      if (control.value !== (view[name] ?? "")) control.value = view[name] ?? "";
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    byId("narrowed").hidden = !filter;
    byId("criterion").textContent = filter?.name ?? "";
  }

  async function matching({ search, verdict }, filter, isStale) {
    const from = byId("from").value;
    const isFrom = (entry) => !from || entry.source === from;
    if (!search && !filter) return entries.filter(isFrom);
    const isJudged = (entry, evidence) => store.verdictsOn(filter, entry, evidence).some((v) => !verdict || v.met === (verdict === "met"));
    byId("count").textContent = "searching…";
    return store.scan((entry, evidence) => isFrom(entry)
      && (!filter || isJudged(entry, evidence))
      && (!search || store.hasWords(search, entry, evidence)), isStale);
  }

  function drawRows(first, end) {
    const more = (id, text, ...span) => Object.assign(make("button", "more-rows", text), { id, tabIndex: -1, onclick: () => extend(...span) });
    drawn = { first: Math.max(0, first), end };
    list.replaceChildren(...[
      drawn.first > 0 && more("earlier", "Show earlier", first - PAGE, end),
      ...listed.slice(drawn.first, end).map(row),
      end < listed.length && more("more", "Show more", first, end + PAGE),
    ].filter(Boolean));
  }

  function extend(first, end) {
    const top = list.scrollTop;
    drawRows(first, end);
    highlight(entries[address.view().response] ?? listed[0]);
    list.scrollTop = top;
  }

  function row(entry) {
    const flag = entry.reward === null ? "unscored" : entry.fired ? "clause fired" : "";
    const shares = [entry.score === null ? "reward" : "score", "recall"].filter((name) => entry[name] !== null);
    const size = `${count(entry.length)} chars${entry.filler ? `, ${count(entry.filler)} filler` : ""}`;
    const button = make("button", "row",
      make("span", "head", make("b", "", joined(entry.source, entry.id)), make("small", "flag", flag)),
      make("span", "preview", entry.preview),
      make("small", "", joined(...shares.map((name) => `${name} ${points(entry[name])}`), size)));
    button.dataset.number = entry.number;
    button.onclick = async () => {
      await address.change({ at: "responses", response: entry.number });
      byId("detail").scrollIntoView({ block: "nearest" });
    };
    return button;
  }

  // Only the selected row is a stop for Tab, so the next stop is the response.
  function highlight(entry) {
    const rows = [...list.querySelectorAll(".row")];
    const current = rows.find((button) => +button.dataset.number === entry?.number);
    for (const button of rows) {
      button.ariaCurrent = button === current ? "true" : null;
      button.tabIndex = button === (current ?? rows[0]) ? 0 : -1;
    }
    return current;
  }

  function mark(entry) {
    const hadFocus = list.contains(document.activeElement);
    const place = listed.indexOf(entry);
    if (place >= 0 && (place < drawn.first || place >= drawn.end)) drawRows(place - PAGE / 2, place + PAGE / 2);
    const current = highlight(entry);
    if (!current) return;
    const above = current.offsetTop - list.scrollTop;
    if (above < 0 || above + current.offsetHeight > list.clientHeight) list.scrollTop = current.offsetTop - list.clientHeight / 3;
    if (hadFocus) current.focus({ preventScroll: true });
  }

  function showDetail(content, name) {
    const detail = byId("detail");
    if (detail.dataset.shows === name) return;
    const hadFocus = detail.contains(document.activeElement);
    byId("tip").hidden = true;
    detail.dataset.shows = name;
    detail.replaceChildren(make("div", "", content));
    detail.scrollTop = 0;
    if (hadFocus) detail.focus({ preventScroll: true });
    groupView.showChosen(detail);
    const prompt = detail.querySelector(".prompt");
    if (prompt) prompt.scrollTop = prompt.querySelector("p:last-child")?.offsetTop - 8;
  }

  list.onkeydown = (event) => {
    const place = Math.max(0, listed.indexOf(entries[address.view().response]));
    const next = listed[{ ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: listed.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    address.change({ at: "responses", response: next.number }, { replace: true });
  };

  for (const name of CONTROLS) {
    byId(name).oninput = ({ target }) => {
      const stillTyping = name === "search" && Boolean(address.view().search);
      address.change({ at: "responses", [name]: target.value, response: "", compare: "" }, { replace: stillTyping });
    };
  }

  const sources = [...new Set(entries.map((entry) => entry.source))].filter(Boolean);
  for (const source of sources) byId("from").append(new Option(source, source));
  byId("from").parentElement.hidden = sources.length < 2;
  for (const [order, figure] of [["padded", "filler"], ["precision", "precision"]]) {
    if (entries.every((entry) => entry[figure] === null)) byId("order").querySelector(`[value=${order}]`).remove();
  }
  address.watch(update);
}
