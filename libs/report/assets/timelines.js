// One page of videos is in the document at a time. Users' text goes in through textContent and title alone.
const PAGE = 8, MAX_LANES = 6, MAX_SEGMENTS = 1000;
const TYPES = {
  bounds: Float32Array, scores: Float64Array, labels: Uint32Array, edges: Uint32Array,
  outcomes: Uint8Array, covered: Uint8Array,
};

function decode(columns) {
  return Object.fromEntries(Object.entries(columns).map(([name, text]) => {
    const raw = atob(text), bytes = new Uint8Array(raw.length);
    for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
    return [name, new TYPES[name](bytes.buffer)];
  }));
}

const data = JSON.parse(document.getElementById("data").textContent);
const truths = data.truths.map(decode);
const runs = data.runs.map((run) => ({ ...run, ...decode(run.columns), truth: truths[run.truth] }));
const form = document.getElementById("filters"), controls = form.elements;
const filter = { label: -1, score: 0 };
let listed = [], first = 0;

// The rows of a video that pass the filters. A run's rows come by falling score.
function rows(track, video) {
  const passed = [];
  for (let i = track.edges[video]; i < track.edges[video + 1]; i++) {
    if (track.scores && track.scores[i] < filter.score) break;
    if (filter.label < 0 || track.labels[i] === filter.label) passed.push(i);
  }
  return passed;
}

function tally(run, video) {
  const shown = rows(run, video), instances = rows(run.truth, video).length;
  const correct = shown.filter((i) => run.outcomes[i] === 0).length;
  return { shown, instances, correct, mistakes: instances + shown.length - 2 * correct };
}

function select() {
  filter.label = Number(controls.label.value);
  filter.score = controls.score.value === "" ? -Infinity : Number(controls.score.value);
  const search = controls.search.value.trim().toLowerCase(), order = controls.order.value, keys = [];
  listed = [...data.videos.keys()].filter((video) => {
    if (!data.videos[video].toLowerCase().includes(search)) return false;
    const tallies = runs.filter((run) => run.covered[video]).map((run) => tally(run, video));
    const mistakes = tallies.map((each) => each.mistakes), most = Math.max(...mistakes);
    keys[video] = { listed: 0, mistakes: most, spread: most - Math.min(...mistakes) }[order];
    return filter.label < 0 || tallies.some((each) => each.instances || each.shown.length);
  }).sort((a, b) => keys[b] - keys[a]);
  show(0);
}

function show(start) {
  first = start;
  const page = listed.slice(first, first + PAGE), list = document.getElementById("videos");
  list.style.setProperty("--zoom", controls.zoom.value);
  list.replaceChildren(...page.map(drawVideo));
  const number = (n) => n.toLocaleString("en");
  controls.count.value = page.length
    ? `${number(first + 1)} to ${number(first + page.length)} of ${number(listed.length)}` : "No video matches";
  controls.previous.disabled = first === 0;
  controls.next.disabled = first + PAGE >= listed.length;
}

function element(parent, tag, className, text = "") {
  const child = Object.assign(document.createElement(tag), { className, textContent: text });
  parent?.append(child);
  return child;
}

function drawVideo(video) {
  const box = element(null, "div", "video");
  element(box, "h3", "", data.videos[video]);
  const body = element(box, "div", "rows"), present = runs.filter((run) => run.covered[video]);
  let duration = data.durations[video];
  for (const track of duration ? truths : [...truths, ...present]) {
    for (let i = track.edges[video]; i < track.edges[video + 1]; i++) {
      duration = Math.max(duration, track.bounds[2 * i + 1]);
    }
  }
  duration ||= 1;
  for (const truth of new Set(present.map((run) => run.truth))) {
    drawRow(body, truth, rows(truth, video), duration, "Ground truth", "#1c2430", "");
    for (const run of present.filter((each) => each.truth === truth)) {
      const { shown, correct, instances } = tally(run, video);
      const name = drawRow(body, run, shown, duration, run.name, run.colour, `${correct}/${instances}`);
      name.title = `${run.name}: ${correct} of ${instances} found, ${shown.length - correct} false positives`;
    }
  }
  drawAxis(body, duration);
  return box;
}

function drawRow(parent, track, shown, duration, text, colour, count) {
  const row = element(parent, "div", track.scores ? "row run" : "row truth"), name = element(row, "div", "name");
  const short = text.length > 20 ? `${text.slice(0, 6)}…${text.slice(-13)}` : text; // runs' names differ at the end
  element(name, "span", "chip", short).style.setProperty("--run", colour);
  element(name, "small", "", shown.length > MAX_SEGMENTS ? `${count}, ${MAX_SEGMENTS} drawn` : count);
  const box = element(row, "div", "lanes"), lanes = [], slack = duration / 150 / controls.zoom.value;
  for (const i of shown.slice(0, MAX_SEGMENTS)) {
    const start = track.bounds[2 * i], end = track.bounds[2 * i + 1], label = data.classes[track.labels[i]];
    // The best detections take the top lane. Neighbours that barely overlap may share one.
    const clash = ([a, b]) => Math.min(b, end) - Math.max(a, start) > Math.min(slack, (end - start) / 3, (b - a) / 3);
    let lane = 0;
    while (lane < MAX_LANES - 1 && lanes[lane]?.some(clash)) lane++;
    (lanes[lane] ??= []).push([start, end]);
    const segment = element(null, "div", track.outcomes?.[i] ? "segment false" : "segment", label);
    box.prepend(segment);
    segment.style.cssText = `left: ${100 * start / duration}%; width: ${100 * (end - start) / duration}%;`
      + `--lane: ${lane}; --hue: ${(210 + 137.5 * track.labels[i]) % 360}`;
    segment.title = `${label}\n${start.toFixed(2)} to ${end.toFixed(2)} s`
      + (track.scores ? `\nScore ${track.scores[i].toPrecision(3)}: ${data.outcomes[track.outcomes[i]]}` : "");
  }
  box.style.setProperty("--lanes", lanes.length || 1);
  return name;
}

function drawAxis(parent, duration) {
  const row = element(parent, "div", "row axis");
  element(row, "div", "name");
  const box = element(row, "div", "lanes"), rough = duration / 12 / controls.zoom.value;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  for (let n = 0; (n + 0.3) * step < duration; n++) {
    element(box, "span", "tick", `${Number((n * step).toPrecision(8))} s`).style.left = `${100 * n * step / duration}%`;
  }
}

const names = [...data.classes.entries()].sort((a, b) => a[1].localeCompare(b[1]));
for (const [number, name] of names) controls.label.add(new Option(name, number));
[controls.slider.min, controls.slider.max] = data.range;
controls.slider.value = controls.score.value = Number(data.threshold.toPrecision(3));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target === controls.slider) controls.score.value = Number(Number(target.value).toPrecision(3));
  if (target === controls.score) controls.slider.value = target.value || data.range[0];
  if (target === controls.zoom) show(first);
  else select();
});
controls.previous.addEventListener("click", () => show(first - PAGE));
controls.next.addEventListener("click", () => show(first + PAGE));
select();
