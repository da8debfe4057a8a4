// Turns a trace into lanes of marks (things that happen) and bars (states that last). Both refer to records by index.

const LANE_ORDER = ["steps", "invariants", "pod", "node", "volume"];
const ROUTINE_EVENTS = ["Pulled", "Created", "Started", "Killing", "Scheduled", "SuccessfulMountVolume"];
const SHORT_NAMES = new Map([["ControllerPublishVolume", "Attach"], ["ControllerUnpublishVolume", "Detach"]]);
const DISRUPTION = /fault|^(stop|restart|kill|unregister|power|reboot|shutDown|drain|deleteNode|tamper|pause)/i;
/** Enough to show a back-off. Further repeats join the last one shown. */
const REPEATS_SHOWN = 3;

/** JSON in YAML's flow style, as scenario files write it. */
function flow(value, outermost) {
  if (Array.isArray(value)) return `[${value.map((item) => flow(item)).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([key, item]) => `${key}: ${flow(item)}`).join(", ");
  return outermost ? entries : `{${entries}}`;
}

class Model {
  constructor(run) {
    this.records = run.records;
    this.volumes = new Map(Object.entries(run.volumes));
    this.pods = new Map(this.all("pod").map((pod) => [pod.uid, pod.name]));
    this.roots = this.all("node").map((node) => `${node.root}/`);
    this.replies = new Map(this.records.flatMap((record, at) => (record.type === "reply" ? [[record.id, at]] : [])));
    this.hasContainers = this.all("container").length > 0;
    this.placed = new Set(this.all("event").filter((event) => event.reason === "Scheduled").map((event) => event.pod));
    this.lanes = new Map();
    this.marks = [];
    /** Bars that have begun and not ended, as a stack for each key. */
    this.open = new Map();
    this.repeats = new Map();
    this.records.forEach((record, at) => this.read(record, at));
    if (this.all("end").some((end) => end.passed === false) && !this.all("settle").length) {
      const step = this.marks.findLast((mark) => this.records[mark.at].type === "step");
      if (step) Object.assign(step, { kind: "violation", text: `${step.text} failed` });
    }
  }

  all(type) {
    return this.records.filter((record) => record.type === type);
  }

  /** Shortens paths to the kubelet's root, and puts `<name>` for each generated identifier. */
  plain(text) {
    const short = this.roots.reduce((rest, root) => rest.replaceAll(root, ""), String(text ?? ""));
    return short.replace(/[\w-]+/g, (word) => {
      const name = this.volumes.get(word) ?? this.pods.get(word);
      return name === undefined ? word : `<${name}>`;
    });
  }

  lane(group, owner = "", part = "") {
    const key = JSON.stringify([group, owner, part]);
    if (!this.lanes.has(key)) this.lanes.set(key, { group, owner, part, marks: [], bars: [] });
    return this.lanes.get(key);
  }

  sortedLanes() {
    const rank = (lane) => LANE_ORDER.indexOf(lane.group);
    const byName = (a, b) => String(a).localeCompare(String(b), "en", { numeric: true });
    return [...this.lanes.values()].sort((a, b) => rank(a) - rank(b) || byName(a.owner, b.owner) || byName(a.part, b.part));
  }

  /** `signature` is given for what may repeat, such as a retried call. */
  mark(lane, at, text, kind, signature) {
    const key = signature && JSON.stringify([lane.owner, lane.part, text, signature]);
    const earlier = this.repeats.get(key) ?? [];
    if (earlier.length >= REPEATS_SHOWN) return earlier.at(-1).again.push(at);
    const mark = { lane, at, text: String(text), kind, again: [] };
    if (key) this.repeats.set(key, [...earlier, mark]);
    else this.repeats.clear();
    lane.marks.push(mark);
    this.marks.push(mark);
  }

  begin(lane, key, at, text, kind) {
    const bar = { lane, at, end: this.records.length - 1, text, kind };
    lane.bars.push(bar);
    this.open.set(key, [...(this.open.get(key) ?? []), bar]);
  }

  finish(key, at) {
    const bar = this.open.get(key)?.pop();
    if (bar) Object.assign(bar, { end: at, ended: true });
  }

  read(record, at) {
    const kubelet = () => this.lane("node", record.node ?? "control plane", record.node ? "kubelet" : "");
    const part = record.driver ? `${record.name} of ${record.driver}` : record.name;
    switch (record.type) {
      case "step":
        return this.step(record, at);
      case "settle":
        return this.mark(this.lane("steps"), at, "settle", "plain");
      case "node":
        return this.lane("node", record.name, "kubelet");
      case "pod":
        return this.mark(this.lane("pod", record.name), at, this.placed.has(record.name) ? `scheduled to ${record.node}` : "created", "plain");
      case "podDeletion":
        return this.mark(this.lane("pod", record.name), at, record.gone ? "gone" : "deleted", "plain");
      case "container": {
        const key = `${record.uid} ${record.container}`;
        if (!record.running) return this.finish(key, at);
        return this.begin(this.lane("pod", record.pod, record.container), key, at, "running", "ok");
      }
      case "event":
        if (ROUTINE_EVENTS.includes(record.reason) && (record.reason !== "Started" || this.hasContainers)) return;
        return this.mark(this.lane("pod", record.pod), at, record.reason, /^Success|^Started/.test(record.reason) ? "ok" : "error", record.message);
      case "process": {
        const key = `${part} ${record.node}`;
        if (record.running) return this.finish(key, at);
        return this.begin(this.lane("node", record.node, part), key, at, "down", "fault");
      }
      case "claimEvent":
      case "snapshotEvent":
        if (["Provisioning", "ProvisioningSucceeded"].includes(record.reason)) return;
        return this.mark(kubelet(), at, `${record.claim ?? record.snapshot}: ${record.reason}`, /Failed|Error/.test(record.reason) ? "error" : "ok", record.message);
      case "component":
        if (record.running) return this.finish(part, at);
        return this.begin(this.lane("node", "control plane", part), part, at, "down", "fault");
      case "readiness":
        return this.mark(kubelet(), at, record.ready ? "ready" : "not ready", record.ready ? "ok" : "error");
      case "forcedDetach":
        return this.mark(kubelet(), at, "forced detach", "error", record.volume);
      case "powerOff":
        return this.mark(kubelet(), at, "⚡ power cut", "fault");
      case "fault":
        return this.mark(kubelet(), at, `⚡ ${record.effect}`, "fault", `on ${record.subject}`);
      case "operation":
        // A failed set-up or expansion shows as an event on its pod.
        if (/^(Mount|Map|NodeExpand)Volume/.test(record.phase)) return;
        return this.mark(kubelet(), at, record.phase, "error", record.error);
      case "inspect":
        return this.mark(kubelet(), at, `inspect ${record.label}`, "plain");
      case "call":
        return this.call(record, at);
      case "mount":
        return this.mount(record, at);
      case "unmount":
        return this.finish(`${record.node} ${record.path}`, at);
      case "defeat":
        return this.mark(this.lane("invariants"), at, record.excuse, "excused");
      case "violation":
        return this.mark(this.lane("invariants"), at, record.invariant, record.excuse ? "excused" : "violation");
    }
  }

  step(record, at) {
    const [key, argument] = typeof record.step === "object" ? Object.entries(record.step ?? {})[0] ?? [] : [record.step];
    const gist = typeof argument === "object" ? argument?.name ?? argument?.is ?? (/Driver$|Registrar$/.test(key) ? argument?.driver : undefined) ?? "" : argument ?? "";
    this.mark(this.lane("steps"), at, `${record.index} ${key} ${gist}`.trim(), DISRUPTION.test(key) && key !== "clearFaults" ? "fault" : "plain");
  }

  call(record, at) {
    const reply = this.records[this.replies.get(record.id)];
    const id = record.request?.volume_id ?? (record.method === "CreateVolume" ? record.request?.name : undefined);
    const [method, isOk] = [String(record.method), reply?.code === "OK"];
    const isUneventful = isOk && reply.t === record.t;
    if (id === undefined && isUneventful && method !== "NotifyRegistrationStatus") return;
    const lane = id === undefined ? this.lane("node", record.node, "kubelet") : this.lane("volume", this.volumes.get(id) ?? id, "calls");
    let name = SHORT_NAMES.get(method) ?? (id === undefined ? method : method.replace(/^Node|Volume$/g, ""));
    if (method === "NotifyRegistrationStatus") name = record.request?.plugin_registered ? "registered" : "not registered";
    const whose = id === undefined && record.driver ? ` ${record.driver}` : "";
    const place = id !== undefined && this.roots.length > 1 && !/^(Create|Delete)/.test(method) ? ` ${record.node}` : "";
    const text = `${reply?.injected ? "⚡ " : ""}${name}${whose}${place}${isOk ? "" : `: ${reply?.code ?? "no answer"}`}`;
    this.mark(lane, at, text, reply?.injected ? "fault" : isOk && name !== "not registered" ? "ok" : "error", JSON.stringify(record.request));
  }

  mount(record, at) {
    const names = String(record.path).split("/");
    const pod = names.map((name) => this.pods.get(name)).find((name) => name !== undefined);
    // An inline volume's directory has its name in the pod.
    const inline = /\/(?:kubernetes\.io~csi|volume-subpaths)\/([^/]+)/.exec(record.path)?.[1];
    const volume = names.map((name) => this.volumes.get(name)).find((name) => name !== undefined) ?? inline ?? "other";
    const role = names.includes("volume-subpaths") ? "subPath of " : "";
    const place = this.roots.length > 1 ? ` on ${record.node}` : "";
    const what = pod !== undefined ? role + pod : record.by === "scenario" ? "foreign mount" : "staged";
    this.begin(this.lane("volume", volume, "mounts"), `${record.node} ${record.path}`, at, what + place + (record.readOnly ? " (ro)" : ""), "mount");
  }

  /** A real cluster's recording has no mount records, so its last `inspect` has to do. */
  mountsAt(at) {
    const bars = [...this.lanes.values()].flatMap((lane) => lane.bars).filter((bar) => bar.kind === "mount");
    const inspected = this.records.slice(0, at + 1).findLast((record) => record.type === "inspect");
    if (!bars.length && inspected) {
      const paths = Object.entries(inspected.paths ?? {}).filter(([, what]) => /^mount r[ow]/.test(what));
      return paths.map(([path]) => `${inspected.node}: ${this.plain(path)} (at inspect ${inspected.label})`);
    }
    const present = bars.filter((bar) => bar.at <= at && (!bar.ended || at < bar.end)).map((bar) => this.records[bar.at]);
    return present.map((mount) => `${mount.node}: ${this.plain(mount.path)}${mount.readOnly ? " (read-only)" : ""}`);
  }
}
