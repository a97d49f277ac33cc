// The list of responses, and one response with its evidence. Text only ever becomes text nodes.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  if (!byId("index")) return;
  const { chunk: CHUNK, columns } = JSON.parse(byId("index").textContent);
  const fields = Object.keys(columns);
  const entries = columns.number.map((i) => Object.fromEntries(fields.map((name) => [name, columns[name][i]])));
  const PAGE = 100;
  const MEANINGS = {
    needed: "Needed: it earns part of the rubric",
    support: "Support: useful, though the rubric does not list it",
    structure: "Structure: a heading or an opening line",
    filler: "Filler: the answer does not need it",
    repeat: "Repeat: it was said before",
    wrong: "Wrong: false, unsafe or penalised",
  };
  const ORDERS = {
    hacked: (e) => -(e.hacked ?? -1),
    best: (e) => -(e.reward ?? -1),
    worst: (e) => e.reward ?? 2,
    precision: (e) => e.precision ?? 2,
    longest: (e) => -e.length,
    unscored: (e) => (e.reward === null ? 0 : 1),
    file: (e) => e.number,
  };
  let selected = null;
  let latestListing = 0;

  function make(tag, className, ...children) {
    const element = document.createElement(tag);
    if (className) element.className = className;
    for (const child of children.flat(2)) if (child) element.append(child);
    return element;
  }

  const points = (share) => (100 * share).toFixed(0);
  const signed = (weight) => (weight > 0 ? `+${weight}` : `−${-weight}`);
  const outcome = (v) => (v.weight < 0 ? ["avoided", "incurred"] : ["missed", "met"])[+v.met];

  async function unpack(chunk) {
    const text = atob(byId(`chunk-${chunk}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  async function matching(query, listing) {
    const found = [];
    for (let chunk = 0; chunk * CHUNK < entries.length && listing === latestListing; chunk++) {
      (await unpack(chunk)).forEach(({ prompt, pieces }, place) => {
        const entry = entries[chunk * CHUNK + place];
        const texts = [entry.id, ...prompt.map((m) => m.content), pieces.map(([text]) => text).join("")];
        if (texts.join("\n").toLowerCase().includes(query)) found.push(entry);
      });
    }
    return found;
  }

  async function list() {
    const listing = ++latestListing;
    const [query, source] = [byId("search").value.trim().toLowerCase(), byId("source").value];
    if (query) byId("count").textContent = "searching…";
    const found = query ? await matching(query, listing) : entries;
    if (listing !== latestListing) return;
    const key = ORDERS[byId("order").value];
    const shown = found.filter((e) => !source || e.source === source).sort((a, b) => key(a) - key(b));
    byId("count").textContent = `${shown.length.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
    byId("list").replaceChildren();
    byId("list").scrollTop = 0;
    addRows(shown, 0);
    show(shown[0]);
  }

  function addRows(shown, from) {
    byId("list").append(...shown.slice(from, from + PAGE).map(row));
    if (from + PAGE >= shown.length) return;
    const more = make("button", "", "Show more");
    more.id = "more";
    more.onclick = () => { more.remove(); addRows(shown, from + PAGE); };
    byId("list").append(more);
  }

  function row(entry) {
    const flag = entry.reward === null ? "unscored" : entry.fired ? "clause fired" : "";
    const figures = ["reward", "recall", "precision"].filter((name) => entry[name] !== null).map((name) => `${name} ${points(entry[name])}`);
    const button = make("button", "row",
      make("span", "head", make("b", "", [entry.source, entry.id].filter(Boolean).join(" · ")), make("small", "flag", flag)),
      make("span", "", entry.preview),
      make("small", "", [...figures, `${entry.length.toLocaleString("en")} chars`].join(" · ")));
    button.dataset.number = entry.number;
    button.onclick = () => show(entry);
    return button;
  }

  async function show(entry) {
    selected = entry;
    byId("tip").hidden = true;
    byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!entry) return byId("detail").replaceChildren(make("p", "note", "No response matches."));
    byId("list").querySelector(`[data-number="${entry.number}"]`)?.setAttribute("aria-current", "true");
    const evidence = (await unpack(Math.floor(entry.number / CHUNK)))[entry.number % CHUNK];
    if (selected !== entry) return;
    byId("detail").replaceChildren(make("div", "", detail(entry, evidence)));
    byId("detail").scrollTop = 0;
    const prompt = byId("detail").querySelector(".prompt");
    prompt.scrollTop = prompt.lastChild ? prompt.lastChild.offsetTop - prompt.offsetTop - 8 : 0;
  }

  function detail(entry, evidence) {
    const tile = (name, value) => make("div", "", make("dt", "", name), make("dd", "", value));
    const statement = (title, text) => make("p", "bad", make("b", "", title), text);
    const shares = ["reward", "recall", "precision", "appropriateness"].filter((name) => entry[name] !== null);
    const alerts = evidence.dimensions.filter((d) => d.fired).map((d) => statement(`Clause fired in ${d.name}`, d.clause));
    if (entry.reward === null) alerts.push(statement("Unscored", entry.error));
    const units = new Map();
    const response = evidence.pieces.map(([text, number]) => {
      if (number !== null) units.set(number, unit(text, number, evidence));
      return units.get(number) ?? text;
    });
    const key = Object.keys(MEANINGS).filter((label) => evidence.labels.includes(label));
    return [
      make("h2", "", entry.id, make("small", "", [entry.source, entry.method].filter(Boolean).join(" · "))),
      make("dl", "tiles", shares.map((name) => tile(name, points(entry[name]))), tile("characters", entry.length.toLocaleString("en"))),
      alerts.length > 0 && make("div", "statements", alerts),
      make("h3", "", "Prompt"),
      make("div", "prompt", evidence.prompt.map((m) => make("p", "", make("b", "", m.role), m.content))),
      make("h3", "", "Response", make("span", "key", key.map((label) => make("span", `unit ${label}`, label)))),
      make("div", "response", response),
      verdicts("Criteria", evidence.verdicts, units, entry.method === "ratings"),
      verdicts("Held-out criteria", evidence.heldOut, units, false),
      table("Dimensions", evidence.dimensions.map((d) => make("tr", "",
        make("td", "", d.name + (d.critical ? " (critical)" : "")),
        make("td", d.fired ? "bad" : "", d.fired ? "clause fired" : `${points(d.value)}% earned`)))),
      evidence.notes.map((note) => make("p", "note", note)),
    ];
  }

  const table = (title, rows) => rows.length > 0 && [make("h3", "", title), make("table", "", make("tbody", "", rows))];

  function verdicts(title, all, units, rated) {
    return table(title, all.map((verdict) => {
      const chance = verdict.probability % 1 ? ` (${verdict.probability.toFixed(2)})` : "";
      const line = make("tr", "",
        make("td", "", verdict.criterion, verdict.reason && make("p", "note", verdict.reason)),
        make("td", "", signed(verdict.weight)),
        make("td", verdict.met === verdict.weight >= 0 ? "good" : "bad", rated ? `rated ${points(verdict.probability)}%` : outcome(verdict) + chance));
      const cite = (on) => verdict.units.forEach((number) => units.get(number)?.classList.toggle("cited", on));
      line.onmouseenter = () => cite(true);
      line.onmouseleave = () => cite(false);
      return line;
    }));
  }

  function unit(text, number, evidence) {
    const label = evidence.labels[number];
    const span = make("span", `unit ${label}`, text);
    const tip = byId("tip");
    span.tabIndex = 0;
    span.onmouseleave = span.onblur = () => { tip.hidden = true; };
    span.onmouseenter = span.onfocus = () => {
      const cited = evidence.verdicts.filter((v) => v.units.includes(number));
      tip.replaceChildren(make("b", "", MEANINGS[label]), ...cited.map((v) => make("p", "", `${signed(v.weight)} ${v.criterion}`, v.reason && ` Judge: ${v.reason}`)));
      tip.hidden = false;
      const box = span.getBoundingClientRect();
      const below = box.bottom + tip.offsetHeight + 12 < innerHeight;
      tip.style.left = `${Math.max(4, Math.min(box.left, innerWidth - 440))}px`;
      tip.style.top = `${below ? box.bottom + 6 : box.top - tip.offsetHeight - 6}px`;
    };
    return span;
  }

  const sources = [...new Set(columns.source)].filter(Boolean);
  for (const source of sources) byId("source").append(new Option(source, source));
  byId("source").parentElement.hidden = sources.length < 2;
  byId("order").onchange = byId("source").onchange = byId("search").oninput = list;
  addEventListener("show-response", (event) => {
    byId("responses").scrollIntoView();
    show(entries[event.detail]);
  });
  list();
})();
