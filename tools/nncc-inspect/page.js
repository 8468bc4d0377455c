"use strict";
// Names come from the model, so they reach the page only as text nodes and canvas text.

const byId = (id) => document.getElementById(id);
const plan = JSON.parse(byId("plan").textContent);
const canvas = byId("map");

const COLORS = {
  activation: "#6ea8dc",
  recomputed: "#f0a04b",
  bands: "#55b89a",
  scratch: "#b79ad6",
  "trained weights": "#9aa5b4",
  gradients: "#b9c1cc",
  "optimizer state": "#d5dae1",
  "other state": "#d5dae1",
  state: "#9aa5b4",
};
const INK = "#1c2430", FAINT = "#5c6675", RULE = "#e6e9ee", MARK = "#d1344b";
// The canvas's rows, as [top, bottom], and its left margin.
const MAP = [20, 400], STRIP = [406, 416], CURVE = [438, 556], LEFT = 74;

function formatBytes(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}`;
}
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
const row = (...cells) => element("tr", ...cells.map((cell) => element("td", cell)));

function painted(tag, className, color, width = "") {
  const made = Object.assign(element(tag), { className });
  Object.assign(made.style, { background: color, width });
  return made;
}
const labelled = (kind) => element("span", painted("span", "swatch", COLORS[kind]), kind);

/** An entry point, joined with those that resume from it, as backward does from forward. */
function joinEntries() {
  const views = [];
  for (const entry of plan.entries) {
    if (!entry.resumes) views.push({ parts: [], steps: [], blocks: [], callerBytes: 0, sizes: entry.sizes });
    const view = views.at(-1), start = view.steps.length;
    const open = new Map(view.blocks.filter((b) => b.last === start - 1).map((b) => [b.offset, b]));
    for (const block of entry.blocks) {
      const earlier = block.first === 0 && open.get(block.offset);
      if (earlier && earlier.name === block.name) earlier.last = block.last + start;
      else view.blocks.push({ ...block, first: block.first + start, last: block.last + start });
    }
    view.parts.push({ name: entry.name, input: entry.input, start });
    view.steps = view.steps.concat(entry.steps);
    view.callerBytes = Math.max(view.callerBytes, entry.callerBytes);
  }
  for (const view of views) {
    view.peak = view.steps.reduce((best, s, i) => (s.live > view.steps[best].live ? i : best), 0);
    view.peakBytes = view.steps[view.peak]?.live ?? 0;
    // The state is drawn as one band for each kind, in whatever order its tensors lie.
    let offset = 0;
    for (const [kind, bytes] of Object.entries(plan.state)) {
      view.blocks.push({ name: kind, kind, offset, bytes, first: 0, last: view.steps.length - 1 });
      offset += bytes;
    }
    view.blocks = view.blocks.filter((block) => block.bytes > 0);
  }
  return views;
}

const views = joinEntries();
let view, chosen, from, to, drag = null;

const liveAt = (step) => view.blocks.filter((block) => block.first <= step && step <= block.last);

function fillBars(id, rows) {
  const most = Math.max(...rows.map(({ bytes }) => bytes));
  byId(id).replaceChildren(...rows.map(({ name, bytes, note, color }) =>
    row(name, formatBytes(bytes), note, painted("div", "bar", color, percent(bytes, most)))));
}

function showKinds() {
  const live = liveAt(view.peak);
  const inArena = Object.entries(COLORS).map(([name, color]) => (
    { name, color, bytes: sum(live.filter((b) => b.kind === name).map((b) => b.bytes)) }));
  const unused = plan.arena - sum(inArena.map(({ bytes }) => bytes));
  fillBars("kinds", [
    ...[...inArena, { name: "unused", bytes: unused, color: RULE }].map((r) => ({ ...r, note: "arena" })),
    { name: "constant weights", bytes: plan.weights, note: "plan file", color: FAINT },
    { name: "inputs and outputs", bytes: view.callerBytes, note: "caller", color: FAINT },
  ].filter(({ bytes }) => bytes > 0));
}

function showStages() {
  fillBars("stages", plan.stages.map(({ name, bytes }, i) => {
    const saved = i ? plan.stages[i - 1].bytes - bytes : 0;
    const note = saved ? `${saved > 0 ? "saved" : "added"} ${formatBytes(Math.abs(saved))}` : "";
    return { name, bytes, note, color: COLORS.activation };
  }));
}

/** A table with no rows takes its section with it. */
function fillTable(id, rows) {
  byId(id).closest("section").hidden = !rows.length;
  byId(id).tBodies[0].replaceChildren(...rows.map((cells) => row(...cells)));
}

function showLargest(id, tensors, color) {
  const sorted = [...tensors].sort((a, b) => b.bytes - a.bytes), rest = sorted.splice(12);
  if (rest.length) sorted.push({ name: `${rest.length} more`, note: "", bytes: sum(rest.map((t) => t.bytes)) });
  byId(id).closest("section").hidden = !sorted.length;
  fillBars(id, sorted.map((tensor) => ({ ...tensor, color })));
}

function showTensors() {
  const step = view.steps[chosen];
  byId("moment").textContent = !step ? "There are no steps" :
    `Live at ${chosen === view.peak ? "the peak, " : ""}step ${chosen} (${step.name}): ${formatBytes(step.live)}`;
  const live = liveAt(chosen).sort((a, b) => b.bytes - a.bytes);
  byId("tensors").tBodies[0].replaceChildren(...live.map((block) =>
    row(block.name, labelled(block.kind), formatBytes(block.bytes), percent(block.bytes, step.live),
        block.kind in plan.state ? "" : block.offset.toLocaleString("en"), `${block.first} to ${block.last}`)));
}

const plotWidth = () => canvas.clientWidth - LEFT - 12;
const xOf = (step) => LEFT + ((step - from) / (to - from)) * plotWidth();
const stepAt = (x) => Math.max(from, Math.min(to - 1, Math.floor(from + ((x - LEFT) / plotWidth()) * (to - from))));
const yOf = (bytes, [top, bottom]) => bottom - (bytes / (plan.arena || 1)) * (bottom - top);

/** Round numbers from `low` to `high`, at most about `count` of them. */
function ticks(low, high, count) {
  const rough = Math.max((high - low) / count, 1), unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const values = [];
  for (let value = Math.ceil(low / gap) * gap; value <= high; value += gap) values.push(value);
  return values;
}

function fill(pen, color, x, y, width, height) {
  pen.fillStyle = color;
  pen.fillRect(x, y, width, height);
}

function write(pen, text, x, y, textAlign = "left", fillStyle = FAINT) {
  Object.assign(pen, { textAlign, fillStyle }).fillText(text, x, y);
}

function drawAxes(pen) {
  for (const [area, count] of [[MAP, 8], [CURVE, 4]])
    for (const bytes of ticks(0, plan.arena, count)) {
      fill(pen, RULE, LEFT, yOf(bytes, area), plotWidth(), 1);
      write(pen, formatBytes(bytes), LEFT - 8, yOf(bytes, area), "right");
    }
  for (const step of ticks(from, to - 1, 12)) write(pen, step, xOf(step + 0.5), CURVE[1] + 12, "center");
  write(pen, "step", 0, CURVE[1] + 12);
  write(pen, "offset", 0, MAP[0] - 12);
  write(pen, "live bytes", 0, CURVE[0] - 12);
}

function drawBlock(pen, block) {
  const x = xOf(Math.max(block.first, from)), width = xOf(Math.min(block.last + 1, to)) - x;
  const y = yOf(block.offset + block.bytes, MAP), height = yOf(block.offset, MAP) - y;
  // A gap parts neighbours where there is room, and nothing is too thin to see.
  const inset = (size) => (size > 4 ? size - 1 : Math.max(size, 0.7));
  fill(pen, COLORS[block.kind], x, y, inset(width), inset(height));
  if (height < 14 || width < 44) return;
  let label = block.name.slice(0, 120);
  while (pen.measureText(label).width > width - 8) label = `${label.slice(0, -2)}\u2026`;
  write(pen, label, x + 4, y + height / 2, "left", INK);
}

function drawSteps(pen) {
  const curve = new Path2D();
  curve.moveTo(xOf(from), CURVE[1]);
  view.steps.slice(from, to).forEach((step, i) => {
    const x = xOf(from + i), end = xOf(from + i + 1), y = yOf(step.live, CURVE);
    if (step.recomputes || step.tiled)
      fill(pen, COLORS[step.tiled ? "bands" : "recomputed"], x, STRIP[0], Math.max(end - x, 0.7), STRIP[1] - STRIP[0]);
    curve.lineTo(x, y);
    curve.lineTo(end, y);
  });
  curve.lineTo(xOf(to), CURVE[1]);
  Object.assign(pen, { fillStyle: "#dce9f6", strokeStyle: "#2f6fae" }).fill(curve);
  pen.stroke(curve);
}

function drawMarker(pen, step, label, color, y) {
  if (step < from || step >= to) return;
  const x = xOf(step), isRight = x > canvas.clientWidth - 90;
  fill(pen, color, x, MAP[0], 1, CURVE[1] - MAP[0]);
  write(pen, label, x + (isRight ? -4 : 4), y, isRight ? "right" : "left", color);
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = Object.assign(canvas.getContext("2d"), { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  pen.scale(devicePixelRatio, devicePixelRatio);
  drawAxes(pen);
  for (const block of view.blocks) if (block.last >= from && block.first < to) drawBlock(pen, block);
  drawSteps(pen);
  for (const { name, start } of view.parts.slice(1)) drawMarker(pen, start, name, FAINT, CURVE[0] - 10);
  drawMarker(pen, chosen + 0.5, chosen === view.peak ? "peak" : `step ${chosen}`, MARK, MAP[0] - 10);
  if (drag) fill(pen, "#1c243022", drag.start, MAP[0], drag.end - drag.start, CURVE[1] - MAP[0]);
}

function showTip(event) {
  const index = stepAt(event.offsetX), step = view.steps[index], tip = byId("tip");
  if ((tip.hidden = !step || event.offsetX < LEFT)) return;
  const block = liveAt(index).find((b) =>
    yOf(b.offset + b.bytes, MAP) <= event.offsetY && event.offsetY <= yOf(b.offset, MAP));
  tip.textContent = [
    block && `${block.name}: ${formatBytes(block.bytes)}, steps ${block.first} to ${block.last}`,
    `Step ${index}, ${step.kernel}: ${step.name}`,
    `${formatBytes(step.live)} live${step.recomputes ? ", recomputed" : ""}${step.tiled ? ", tiled" : ""}`,
  ].filter(Boolean).join("\n");
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

function zoom(first, end) {
  [from, to] = [first, Math.max(end, first + 1)];
  canvas.ariaLabel = `The arena and its live bytes in steps ${from} to ${to - 1}`;
  draw();
}

function showView(index) {
  view = views[(byId("entry").selectedIndex = index)];
  chosen = view.peak;
  const notes = { recomputed: " steps and tensors", bands: " of tiled steps" };
  const kinds = Object.keys(COLORS).filter((kind) => view.blocks.some((block) => block.kind === kind));
  byId("legend").replaceChildren(...kinds.flatMap((kind) => [element("span", labelled(kind), notes[kind] ?? ""), " "]));
  showKinds();
  fillTable("sizes", view.sizes.map(({ name, least, most, live, buffers }) =>
    [name, `${least} to ${most}`, formatBytes(live), formatBytes(buffers)]));
  showTensors();
  zoom(0, view.steps.length);
}

canvas.onpointerdown = (event) => (drag = { start: event.offsetX, end: event.offsetX });
canvas.onpointermove = (event) => {
  showTip(event);
  if (!drag) return;
  drag.end = event.offsetX;
  draw();
};
canvas.onpointerup = () => {
  if (!drag) return;
  const [left, right] = [drag.start, drag.end].sort((a, b) => a - b);
  drag = null;
  if (right - left > 5) return zoom(stepAt(left), stepAt(right) + 1);
  chosen = stepAt(left);
  showTensors();
  draw();
};
canvas.onpointerleave = () => {
  byId("tip").hidden = true;
  canvas.onpointerup();
};
canvas.ondblclick = () => zoom(0, view.steps.length);
window.onresize = draw;

document.title = byId("title").textContent = plan.title;
byId("headline").textContent = `This ${plan.target} plan runs in an arena of ${formatBytes(plan.arena)} ` +
  `(${plan.arena.toLocaleString("en")} bytes), beside ${formatBytes(plan.weights)} of constant weights.`;
byId("chooser").hidden = views.length < 2;
byId("entry").append(...views.map(({ parts }) =>
  element("option", [parts.map(({ name }) => name).join(" and "), parts[0].input].filter(Boolean).join(", "))));
byId("entry").onchange = (event) => showView(event.target.selectedIndex);
showStages();
fillTable("advice", plan.advice.map(({ option, effect, bytes, isInArena }) =>
  [option, effect, `${formatBytes(bytes)}${isInArena ? "" : " of weights"}`]));
showLargest("constants", plan.constants, FAINT);
showLargest("variables", plan.variables, COLORS.state);
showView(views.reduce((best, each, i) => (each.peakBytes > views[best].peakBytes ? i : best), 0));
