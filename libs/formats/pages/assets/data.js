// The page's data, as timelines.py wrote it, and the filter on it. Videos, classes and segments are numbers.
const TYPES = { float32: Float32Array, float64: Float64Array, uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array };

function decode([type, text]) {
  const raw = atob(text), bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return new TYPES[type](bytes.buffer);
}

// A view's columns are decoded when it is first shown.
function unpack(view) {
  for (const track of view.tracks.flatMap((each) => [each, each.truth]).filter(Boolean)) {
    for (const [name, column] of Object.entries(track.columns ?? {})) track[name] = decode(column);
    track.columns = null;
  }
  return view;
}

const data = JSON.parse(document.getElementById("data").textContent);
for (const track of data.tracks) track.truth = data.tracks[track.truth];
for (const view of data.views) view.tracks = view.tracks.map((number) => data.tracks[number]);

const filter = { view: null, label: -1, score: -Infinity };
const startOf = (track, i) => track.bounds[2 * i], endOf = (track, i) => track.bounds[2 * i + 1];

// The segments of a video that pass the filter, by falling score.
function passing(track, video) {
  const passed = [];
  for (let i = track.edges[video]; i < track.edges[video + 1]; i++) {
    if (track.scores && track.scores[i] < filter.score) break;
    if (filter.label < 0 || track.labels[i] === filter.label) passed.push(i);
  }
  return passed;
}

function byTime(track) {
  return (a, b) => startOf(track, a) - startOf(track, b) || a - b;
}

// The rows of a video's timeline: each truth, and under it the tracks that were scored against it.
function tracksOf(video) {
  const present = filter.view.tracks.filter((track) => track.covered[video]);
  const truths = [...new Set(present.map((track) => track.truth))];
  return truths.flatMap((truth) => [truth, ...present.filter((track) => track.truth === truth)]).filter(Boolean);
}

function tally(track, video) {
  const shown = passing(track, video);
  if (!track.truth) return { events: shown.length };
  const instances = passing(track.truth, video).length, correct = shown.filter((i) => !track.outcomes[i]).length;
  return { events: shown.length, instances, correct, mistakes: instances + shown.length - 2 * correct };
}

// Long enough for the truth. Detections lengthen it only if the video's own length is not known.
function durationOf(video) {
  let duration = data.durations[video] ?? 0;
  for (const track of tracksOf(video).filter((each) => !each.scores || !data.durations[video])) {
    for (let i = track.edges[video]; i < track.edges[video + 1]; i++) duration = Math.max(duration, endOf(track, i));
  }
  return duration || 1;
}

// Users' text goes into the document through textContent and attributes alone.
function element(parent, tag, className = "", text = "") {
  const child = Object.assign(document.createElement(tag), { className, textContent: text });
  parent?.append(child);
  return child;
}

const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const hueOf = (label) => (210 + 137.5 * label) % 360;
