// Draws a model. Text from the trace enters the page only through `textContent`, so it can never become markup.
//
// The axis keeps the order of things, not their scale: each mark gets room for its label, and idle time is folded.

const [LABEL_WIDTH, ROW_HEIGHT, CHARACTER_WIDTH, LONGEST_LABEL] = [150, 24, 7.3, 36];
const [PIXELS_PER_SECOND, FOLD_AFTER_SECONDS, FOLD_WIDTH, TICK_WIDTH] = [12, 4, 58, 66];

const byId = (id) => document.getElementById(id);

function add(parent, tag, className, text, box = {}) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  for (const [side, pixels] of Object.entries(box)) element.style[side] = `${pixels}px`;
  return element;
}

function duration(seconds) {
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 2 : 1))}s`;
  const [count, large, small] = seconds < 3600 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}${count % 60 ? `${count % 60}${small}` : ""}`;
}

const caption = (mark) => mark.text + (mark.again.length ? ` ×${mark.again.length + 1}` : "");

/** Gives each record an x, each mark a width, and each mark and bar a row in its lane. */
function layOut(model) {
  const marks = new Map(model.marks.map((mark) => [mark.at, mark]));
  const bars = [...model.lanes.values()].flatMap((lane) => lane.bars);
  const replies = model.marks.map((mark) => model.records[mark.at]).filter((record) => record.type === "call");
  const edges = new Set([...bars.flatMap((bar) => [bar.at, bar.end]), ...replies.map((call) => model.replies.get(call.id))]);
  const endings = new Map(bars.filter((bar) => bar.ended).map((bar) => [bar.end, bar]));
  const [xs, folds, ticks] = [[], [], []];
  let [x, time, right] = [LABEL_WIDTH + 4, 0, 0];
  model.records.forEach((record, at) => {
    const mark = marks.get(at);
    if (mark || edges.has(at)) {
      const gap = Math.max(0, record.t - time);
      if (gap > FOLD_AFTER_SECONDS) {
        folds.push({ x: (x = Math.max(x + TICK_WIDTH, right)), gap });
        x += FOLD_WIDTH;
      } else x += gap * PIXELS_PER_SECOND;
      // A bar may end in the instant in which it began, and still needs room for its label.
      const ending = endings.get(at);
      x = Math.max(x + 4, ending ? xs[ending.at] + ending.text.length * CHARACTER_WIDTH + 13 : 0);
      if (mark) {
        const ends = (mark.lane.ends ??= mark.lane.group === "steps" ? [0, 0, 0] : [0]);
        mark.row = ends.some((end) => end <= x) ? ends.findIndex((end) => end <= x) : ends.indexOf(Math.min(...ends));
        mark.width = Math.min(caption(mark).length, LONGEST_LABEL) * CHARACTER_WIDTH + (mark.text.includes("⚡") ? 20 : 13);
        x = Math.max(x, ends[mark.row]);
        ends[mark.row] = x + mark.width + 3;
        right = Math.max(right, ends[mark.row]);
      }
      const last = ticks.at(-1);
      if (!last || (record.t !== last.t && x - last.x >= TICK_WIDTH)) ticks.push({ x, t: record.t });
      time = record.t;
    }
    xs.push(x);
  });
  const width = Math.max(x + TICK_WIDTH, right) + 16;
  for (const lane of model.lanes.values()) {
    const [first, ends] = [lane.marks.reduce((rows, mark) => Math.max(rows, mark.row + 1), 0), []];
    for (const bar of lane.bars) {
      bar.width = Math.max((bar.ended ? xs[bar.end] : width) - xs[bar.at], 6);
      const free = ends.findIndex((end) => end <= xs[bar.at]);
      bar.row = first + (free < 0 ? ends.length : free);
      ends[bar.row - first] = xs[bar.at] + bar.width;
    }
    lane.rows = Math.max(first + ends.length, 1);
  }
  return { xs, folds, ticks, width };
}

/** A title, and labelled texts. */
function describe(model, record) {
  const plain = (text) => model.plain(text);
  const json = (value) => JSON.stringify(value ?? {}, null, 2);
  switch (record.type) {
    case "call": {
      const reply = model.records[model.replies.get(record.id)];
      const notes = [reply?.injected && "injected by a fault rule", reply?.abandoned && "its caller had left"];
      if (reply && reply.t > record.t) notes.push(`after ${duration(reply.t - record.t)}`);
      const answer = reply ? reply.code + (reply.message ? `: ${reply.message}` : "") : "none";
      return [`${record.method} on ${record.node}`, [["Reply", ...notes.filter(Boolean)].join(", "), answer], ["Request", json(record.request)]];
    }
    case "step":
      return [`Step ${record.index}`, ["", flow(record.step, true)]];
    case "settle":
      return ["Settling", ["", "Faults stop and stopped things start. Pods must run; then everything is deleted."]];
    case "event":
      return [`${record.reason} on pod ${record.pod}`, ["", plain(record.message)]];
    case "operation":
      return [`Logged for ${record.node}`, [record.phase, plain(record.error)]];
    case "defeat":
      return [`Step ${record.index} failed`, ["Cause", record.excuse], ["", record.message]];
    case "violation":
      return [`${record.invariant} broke`, ["", plain(record.message)], ["Blame", record.blame + (record.excuse ? ` (${record.excuse})` : "")]];
    case "mount":
      return [`Mounted by the ${record.by} on ${record.node}`, ["Path", record.path], ["Source", record.source]];
    default:
      return [record.type, ["", json(record)]];
  }
}

function select(model, item, layout) {
  const record = model.records[item.at];
  for (const mark of model.marks) {
    const own = model.records[mark.at];
    mark.element.classList.toggle("cited", own.type === "call" && Array.isArray(record.calls) && record.calls.includes(own.id));
  }
  document.querySelector(".chosen")?.classList.remove("chosen");
  item.element.classList.add("chosen");
  layout.cursor.style.left = `${layout.xs[item.at]}px`;

  const [panel, mounts, [title, ...parts]] = [byId("selected"), byId("mounts"), describe(model, record)];
  if (item.again?.length) parts.push(["Again at", item.again.map((at) => `${model.records[at].t}s`).join(", ")]);
  panel.replaceChildren();
  add(panel, "h2", "", `${record.t}s  ·  ${title}`);
  for (const [label, text] of parts) {
    if (label) add(panel, "h3", "", label);
    add(panel, "pre", "", text);
  }
  mounts.replaceChildren();
  const present = model.mountsAt(item.at);
  add(mounts, "h2", "", `Mounts at that moment: ${present.length || "none"}`);
  const list = add(mounts, "ul");
  present.forEach((mount) => add(list, "li", "", mount));
}

function drawLane(model, lane, layout) {
  const row = add(byId("chart"), "div", "lane", undefined, { height: lane.rows * ROW_HEIGHT + 7 });
  const name = lane.group === "pod" ? `pod ${lane.owner}` : `${lane.owner} ${lane.part}`.trim() || lane.group;
  add(row, "div", "label", name).title = name;
  for (const item of [...lane.bars, ...lane.marks]) {
    const [record, left, top] = [model.records[item.at], layout.xs[item.at], 5 + item.row * ROW_HEIGHT];
    if (record.type === "call" && model.records[model.replies.get(record.id)]?.t > record.t) {
      add(row, "div", "pending", undefined, { left, top: top + 9, width: layout.xs[model.replies.get(record.id)] - left });
    }
    item.element = add(row, "button", `${item.again ? "mark" : "bar"} ${item.kind}`, undefined, { left, top, width: item.width });
    add(item.element, "span", "", item.again ? caption(item) : item.text);
    item.element.title = `${record.t}s: ${item.text}`;
    item.element.addEventListener("click", () => select(model, item, layout));
  }
}

const WORDS = { FAIL: "failed", WARN: "passed with a warning", KNOWN: "failed as expected", SKIP: "skipped" };

function draw(run) {
  const [model, chart] = [new Model(run), byId("chart")];
  const [layout, passed] = [layOut(model), model.all("end").at(-1)?.passed];
  const verdict = model.all("verdict").at(-1)?.verdict;
  document.title = `${run.name} · csilab`;
  byId("name").textContent = run.name;
  const kubernetes = model.all("kubernetes")[0];
  byId("release").textContent = kubernetes ? `${kubernetes.emulated ? "emulated " : ""}Kubernetes ${kubernetes.release}` : "";
  byId("result").textContent = WORDS[verdict] ?? (passed === undefined ? (run.records.length ? "unfinished" : "skipped") : passed ? "passed" : "failed");
  byId("result").className = `mark ${passed === undefined ? "" : passed ? "ok" : "violation"}`;
  byId("report").hidden = !run.verdict;
  byId("verdict").textContent = run.verdict;
  byId("replay").textContent = run.replay ? `  replay: ${run.replay}` : "";
  [chart, byId("selected"), byId("mounts")].forEach((part) => part.replaceChildren());
  chart.style.width = `${layout.width}px`;

  for (const fold of layout.folds) add(chart, "div", "fold", `+${duration(fold.gap)}`, { left: fold.x, width: FOLD_WIDTH });
  const axis = add(chart, "div", "lane", undefined, { height: ROW_HEIGHT + 7 });
  add(axis, "div", "label", "virtual time");
  for (const tick of layout.ticks) add(axis, "div", "tick", duration(tick.t), { left: tick.x });
  for (const lane of model.sortedLanes()) drawLane(model, lane, layout);
  const broken = ["violation", "excused"].flatMap((kind) => model.marks.filter((mark) => mark.kind === kind));
  for (const mark of broken) add(chart, "div", `rule ${mark.kind}`, undefined, { left: layout.xs[mark.at] });
  layout.cursor = add(chart, "div", "rule cursor");

  const first = broken[0] ?? model.marks[0];
  if (!first) return;
  select(model, first, layout);
  byId("scroller").scrollLeft = layout.xs[first.at] + first.width + 40 - byId("scroller").clientWidth;
}

const runs = JSON.parse(byId("data").textContent);
const hasFailed = (run) => run.records.some((record) => record.type === "end" && record.passed === false);
runs.forEach((run) => add(byId("runs"), "option", "", `${hasFailed(run) ? "FAIL" : "PASS"}  ${run.name}`));
byId("runs").hidden = runs.length < 2;
byId("runs").selectedIndex = Math.max(runs.findIndex(hasFailed), 0);
byId("runs").addEventListener("change", (event) => draw(runs[event.target.selectedIndex]));
draw(runs[byId("runs").selectedIndex]);
