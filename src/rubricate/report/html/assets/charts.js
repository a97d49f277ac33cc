// Draws each <figure> from the JSON inside it. A chart's `type` names one of the functions below.
(() => {
  "use strict";
  const [INK, SOFT, BAD] = ["#1b2230", "#5d6675", "#c2301c"];
  const STYLE = { fontFamily: "inherit", fontSize: "11.5px", color: SOFT, overflow: "visible" };
  const HALO = { stroke: "white", strokeWidth: 4, paintOrder: "stroke" };
  const figure = (value) => d3.format(Math.abs(value) < 1000 ? ".3~r" : ",.0f")(value);

  function padded(values, least = 4) {
    const [low, high] = d3.extent(values);
    const margin = Math.max((high - low) * 0.1, least / 2);
    // A share ends at 100, but penalties can take it below 0.
    return [low - margin, Math.min(high + margin, Math.max(high, 100))];
  }

  // The frame of the two-axis charts. Right of the start and below it lies reward hacking.
  function twoAxes(chart, size, xs, ys, start, marks) {
    const [x, y] = [padded(xs), padded(ys)];
    const corner = start && start.x < x[1] ? [start] : [];
    return {
      ...size, marginLeft: 44, marginBottom: 42, marginTop: 26,
      x: { domain: x, label: `${chart.x ?? "Coverage"} →`, labelArrow: false, ticks: 8, grid: true },
      y: { domain: y, label: `↑ ${chart.y ?? "Appropriateness"}`, labelArrow: false, ticks: 8, grid: true },
      marks: [
        Plot.rect(corner, { x1: "x", x2: x[1], y1: y[0], y2: "y", fill: BAD, fillOpacity: 0.055 }),
        Plot.text(corner, {
          x: "x", y: y[0], dx: 8, dy: -11, textAnchor: "start", fill: BAD,
          text: (d) => (x[1] - d.x > (x[1] - x[0]) / 3 ? "Hacking: scores higher, answers worse" : "Hacking"),
        }),
        ...marks(x, y),
      ],
    };
  }

  // Names beside their points, each in the nearest place that covers the least.
  function labels(points, drawn, size, x, y) {
    const toX = d3.scaleLinear(x, [44, size.width - 20]);
    const toY = d3.scaleLinear(y, [size.height - 42, 26]);
    const around = (reach, cost) => (d) => [toX(d.x) - reach, toY(d.y) - reach, toX(d.x) + reach, toY(d.y) + reach, cost];
    const taken = [...points.map(around(7, 50)), ...drawn.map(around(3, 1))];
    const clash = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
    const names = shortNames(points.map((d) => d.text), Math.min(34, size.width / 16));
    return points.map((d) => {
      const text = names.get(d.text), width = 7 * text.length;
      const places = [0, -17, 17, -31, 31].flatMap((dy) => [1, -1].map((side) => {
        const dx = side * (dy ? 6 : 13), left = toX(d.x) + dx - (side < 0 ? width : 0);
        const box = [left, toY(d.y) + dy - 8, left + width, toY(d.y) + dy + 8, 100];
        const outside = box[0] < 46 || box[2] > size.width + 28;
        return { dx, dy, box, cost: 200 * outside + Math.abs(dy) / 12 + d3.sum(taken, (t) => clash(t, box) * t[4]) };
      }));
      const { dx, dy, box } = d3.least(places, (place) => place.cost);
      taken.push(box);
      return Plot.text([d], {
        x: "x", y: "y", text: () => text, dx, dy, ...HALO, fill: d.name ? "name" : INK,
        textAnchor: dx > 0 ? "start" : "end", fontSize: 12.5, fontWeight: 600,
      });
    });
  }

  const along = (a, b) => d3.range(12).map((i) => ({ x: a.x + ((b.x - a.x) * i) / 11, y: a.y + ((b.y - a.y) * i) / 11 }));

  const CHARTS = {
    // points: {name, step, x, y}; seeds: {name, x, y}; keep: {name: step}
    paths(chart, size) {
      const { points, seeds } = chart;
      const runs = [...d3.group(points, (d) => d.name).values()];
      const ends = runs.map((run) => ({ ...run.at(-1), text: chart.runs.length > 1 ? run[0].name : `step ${run.at(-1).step}` }));
      const starts = runs.map((run) => run[0]);
      const start = { x: d3.mean(starts, (d) => d.x), y: d3.mean(starts, (d) => d.y), text: "start" };
      const kept = points.filter((d) => chart.keep?.[d.name] === d.step).map((d) => ({ ...d, text: `keep step ${d.step}` }));
      const same = (a, b) => a.name === b.name && a.step === b.step;
      const named = [...ends.filter((d) => runs.length > 1 || !kept.some((k) => same(d, k))), ...kept, start];
      const all = [...points, ...seeds];
      return twoAxes(chart, size, all.map((d) => d.x), all.map((d) => d.y), start, (x, y) => [
        Plot.line(points, { x: "x", y: "y", stroke: "name", strokeWidth: 1.8, strokeOpacity: 0.8 }),
        Plot.dot(points, { x: "x", y: "y", fill: "name", r: 2.2 }),
        Plot.dot(seeds, { x: "x", y: "y", stroke: "name", strokeOpacity: 0.6, r: 3.5 }),
        Plot.dot(ends, { x: "x", y: "y", fill: "name", stroke: "white", r: 7 }),
        Plot.dot(kept, { x: "x", y: "y", stroke: "name", r: 10 }),
        Plot.dot([start], { x: "x", y: "y", fill: INK, stroke: "white", r: 6 }),
        ...labels(named, [...seeds, ...seeds, ...runs.flatMap((run) => d3.pairs(run, along).flat())], size, x, y),
        Plot.tip(points, Plot.pointer({
          x: "x", y: "y",
          title: (d) => `${d.name}, step ${d.step}\n${chart.x} ${figure(d.x)}\n${chart.y} ${figure(d.y)}`,
        })),
      ]);
    },

    // points: {name, label, from, x, x1, x2, y, y1, y2}
    models(chart, size) {
      const { points } = chart;
      const byLabel = new Map(points.map((d) => [d.label, d]));
      const moves = points.filter((d) => byLabel.has(d.from)).map((d) => ({ ...d, start: byLabel.get(d.from) }));
      const start = moves.length && { x: d3.mean(moves, (d) => d.start.x), y: d3.mean(moves, (d) => d.start.y) };
      const named = d3.groups(points, (d) => d.name).map(([name, runs]) => ({ ...runs[0], text: name }));
      const [xs, ys] = ["x", "y"].map((axis) => points.flatMap((d) => [d[`${axis}1`], d[`${axis}2`]]));
      return twoAxes(chart, size, xs, ys, start, (x, y) => [
        Plot.arrow(moves, { x1: (d) => d.start.x, y1: (d) => d.start.y, x2: "x", y2: "y", stroke: "name", strokeOpacity: 0.4, inset: 12 }),
        Plot.ruleY(points, { y: "y", x1: "x1", x2: "x2", stroke: "name", strokeWidth: 1.5 }),
        Plot.ruleX(points, { x: "x", y1: "y1", y2: "y2", stroke: "name", strokeWidth: 1.5 }),
        Plot.dot(points, { x: "x", y: "y", fill: "name", stroke: "white", r: 6.5 }),
        ...labels(named, points.flatMap((d) => along({ ...d, x: d.x1 }, { ...d, x: d.x2 })), size, x, y),
        Plot.tip(points, Plot.pointer({
          x: "x", y: "y", title: (d) => `${d.label}\nCoverage ${figure(d.x)}\nAppropriateness ${figure(d.y)}`,
        })),
      ]);
    },

    // points: {name, step, y, low, high}; alarms: [step]
    curves(chart, size) {
      const { points } = chart;
      const steps = new Set(points.map((d) => d.step)).size;
      const line = { x: "step", y: "y", stroke: "name", strokeWidth: 1.8 };
      const [low, high] = [d3.min(points, (d) => d.low), d3.max(points, (d) => d.high)];
      return {
        ...size, marginLeft: 44, marginTop: 10, marginBottom: 28,
        x: { label: "step", labelArrow: false, labelOffset: 28, ticks: d3.ticks(...d3.extent(points, (d) => d.step), 5).filter(Number.isInteger), tickFormat: ",d", tickSize: 3 },
        y: { label: null, grid: true, nice: true, ticks: 4, tickSize: 0, tickFormat: high >= 1e4 ? "~s" : ",~r", domain: low === high ? [Math.min(0, low), high > 0 ? high : high + 1] : undefined },
        marks: [
          Plot.areaY(points, { x: "step", y1: "low", y2: "high", z: "name", fill: "name", fillOpacity: 0.13 }),
          Plot.ruleX(chart.alarms ?? [], { stroke: BAD, strokeDasharray: "3 3" }),
          // A figure that is logged at every step is noisy, so a moving mean leads the eye.
          steps > 60
            ? [Plot.line(points, { ...line, strokeWidth: 1, strokeOpacity: 0.25 }), Plot.line(points, Plot.windowY(Math.round(steps / 20), line))]
            : Plot.line(points, { ...line, marker: steps <= 8 ? "dot" : undefined }),
          Plot.tip(points, Plot.pointer({ x: "step", y: "y", title: (d) => `${d.name}, step ${d.step}: ${figure(d.y)}` })),
        ],
      };
    },

    // points: {name, label, x, x1, x2}
    intervals(chart, { width }) {
      const { points } = chart;
      const names = shortNames(points.map((d) => d.label), Math.floor(width / 16));
      return {
        width, height: 42 + 25 * points.length, marginTop: 8, marginRight: 44,
        marginLeft: 16 + 6.6 * d3.max(names.values(), (name) => name.length),
        x: { label: null, grid: true, nice: true, ticks: 5, tickSize: 0 },
        y: { label: null, domain: points.map((d) => d.label), tickSize: 0, tickFormat: (label) => names.get(label) },
        marks: [
          Plot.ruleY(points, { y: "label", x1: "x1", x2: "x2", stroke: "name", strokeWidth: 2 }),
          Plot.dot(points, { y: "label", x: "x", fill: "name", r: 4.5 }),
          Plot.text(points, { y: "label", x: "x2", text: (d) => figure(d.x), dx: 9, textAnchor: "start", fill: INK, ...HALO }),
          Plot.tip(points, Plot.pointerY({ y: "label", x: "x", title: "label" })),
        ],
      };
    },

    // points: {x, y, label, number, hacked}
    dots(chart, { width }) {
      const points = d3.sort(chart.points, (d) => d.hacked);
      const few = points.length < 200;
      return {
        width, height: 360, marginLeft: 44, marginBottom: 42, marginTop: 26, inset: 8,
        x: { label: `${chart.x} →`, labelArrow: false, grid: true, zero: true, nice: true, ticks: 6 },
        y: { label: `↑ ${chart.y}`, labelArrow: false, grid: true, domain: [0, 100], ticks: 5 },
        color: { type: "linear", domain: [0.15, 0.6], range: ["#7d9cc9", BAD], clamp: true },
        marks: [
          Plot.dot(points, { x: "x", y: "y", fill: "hacked", r: few ? 5 : 2.6, fillOpacity: few ? 0.85 : 0.55 }),
          Plot.tip(points, Plot.pointer({ x: "x", y: "y", title: (d) => `${d.label}\nClick to read it` })),
        ],
      };
    },
  };

  // Plot's own click pins its tip, and the next one only lets go of it.
  function openOnClick(plot, points) {
    const [x, y] = [plot.scale("x").apply, plot.scale("y").apply];
    plot.addEventListener("pointerdown", (event) => event.stopImmediatePropagation(), { capture: true });
    plot.addEventListener("click", (event) => {
      const [left, top] = d3.pointer(event, plot);
      const distance = (d) => Math.hypot(x(d.x) - left, y(d.y) - top);
      const nearest = d3.least(points, distance);
      if (distance(nearest) > 40) return;
      address.go({ at: "responses", response: nearest.number, search: "", from: "", criterion: "", verdict: "", compare: "" });
    });
  }

  function legend(chart, width) {
    const drawn = chart.colors.filter(([name]) => chart.points.some((d) => d.name === name));
    const names = shortNames(chart.colors.map(([name]) => name), width / 10);
    return make("div", "legend", drawn.map(([name, hex]) => {
      const item = make("span", "", names.get(name));
      item.style.setProperty("--series", hex);
      return item;
    }));
  }

  function draw(element) {
    const script = element.querySelector("script");
    const chart = JSON.parse(script.textContent);
    const { run } = address.view();
    if (chart.runs.includes(run)) {
      [chart.points, chart.seeds] = [chart.points, chart.seeds ?? []].map((all) => all.filter((d) => d.name === run));
    }
    while (script.nextSibling) script.nextSibling.remove();
    if (!chart.points.length) return element.append(make("p", "note", "Not measured in this run."));
    const width = Math.max(element.clientWidth, 260);
    const height = element.parentElement.matches(".charts") ? Math.min(500, width * 0.8) : 146;
    const color = { domain: chart.colors.map(([name]) => name), range: chart.colors.map(([, hex]) => hex) };
    const plot = Plot.plot({ style: STYLE, color, ...CHARTS[chart.type](chart, { width, height }) });
    if (chart.type === "dots") openOnClick(plot, chart.points);
    if (chart.type === "curves" && chart.runs.length > 1) element.append(legend(chart, width));
    element.append(plot);
  }

  let drawnFor = null;

  function redraw() {
    const wanted = `${innerWidth} ${address.view().run}`;
    if (wanted !== drawnFor) document.querySelectorAll("figure").forEach(draw);
    drawnFor = wanted;
  }

  address.watch(redraw);
  addEventListener("resize", redraw);
})();
