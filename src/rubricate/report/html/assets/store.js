// The responses: a few figures for each, and their evidence, which is unpacked when it is needed.
"use strict";

const store = (() => {
  const { chunk: CHUNK, entries, filters } = JSON.parse(byId("index").textContent);
  const groups = d3.group(entries, (entry) => entry.group);

  function unpack(chunk) {
    const text = atob(byId(`chunk-${chunk}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  const evidenceOf = async ({ number }) => (await unpack(Math.floor(number / CHUNK)))[number % CHUNK];

  // The entries that pass `test(entry, evidence)`. It stops early once `isStale()`.
  async function scan(test, isStale) {
    const found = [];
    for (let chunk = 0; chunk * CHUNK < entries.length && !isStale(); chunk++) {
      const unpacked = await unpack(chunk);
      found.push(...entries.slice(chunk * CHUNK, (chunk + 1) * CHUNK).filter((entry, i) => test(entry, unpacked[i])));
    }
    return found;
  }

  // Keyboards and models differ in how they write quotes.
  const plain = (text) => text.toLowerCase().replace(/[“”„«»]/g, '"').replace(/[‘’]/g, "'").replace(/\s+/g, " ");

  // Every word must be somewhere, in any order. Words in quotes must stand together.
  function hasWords(search, entry, { prompt, turns, verdicts, heldOut, dimensions, reasons }) {
    const text = plain([
      entry.id, entry.source, entry.error, ...reasons,
      ...prompt.map((message) => message.content),
      ...turns.map((turn) => turn.pieces.map(([piece]) => piece).join("")),
      ...[...verdicts, ...heldOut].flatMap((verdict) => [verdict.criterion, verdict.reason]),
      ...dimensions.flatMap((dimension) => [dimension.name, dimension.clause, dimension.reason]),
    ].join("\n"));
    const wanted = plain(search).match(/"[^"]+"|[^\s"]+/g) ?? [];
    return wanted.every((words) => text.includes(words.replaceAll('"', "")));
  }

  // The verdicts on a filter's criterion, or on those of its kind.
  function verdictsOn(filter, entry, { verdicts, tags }) {
    if (entry.number < filter.first || entry.number >= filter.end) return [];
    return verdicts.filter((verdict, i) => verdict.weight < 0 === filter.penalty
      && (filter.texts.includes(verdict.criterion) || tags[i].includes(filter.tag)));
  }

  // An evaluation orders its responses by their score, and training by their reward.
  const worth = (entry) => entry.score ?? entry.reward;
  const groupOf = (entry) => d3.sort(groups.get(entry.group), (other) => -(worth(other) ?? -Infinity));

  return { entries, filters, worth, groupOf, evidenceOf, scan, hasWords, verdictsOn };
})();
