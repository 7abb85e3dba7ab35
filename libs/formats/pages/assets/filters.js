// The filters, the zoom, and the pages of videos.
const PAGE = 8, TYPING_PAUSE = 200; // videos; milliseconds
const form = document.getElementById("filters"), controls = form.elements, list = document.getElementById("videos");
const timelines = new Map(); // video -> its Timeline, for those on the page
const centres = new Map(); // video -> where its timeline was scrolled to when it left the page
let listed = [], first = 0; // the videos that pass the filters, and the page's start among them
let typing = null;

function listVideos() {
  filter.label = Number(controls.label.value);
  filter.score = controls.score.value === "" ? -Infinity : Number(controls.score.value);
  const search = controls.search.value.trim().toLowerCase(), keys = [];
  listed = [...data.videos.keys()].filter((video) => {
    if (!data.videos[video].toLowerCase().includes(search)) return false;
    const tallies = filter.view.tracks.filter((track) => track.covered[video]).map((track) => tally(track, video));
    const events = Math.max(...tallies.map((each) => each.events));
    const mistakes = tallies.map((each) => each.mistakes), most = Math.max(...mistakes);
    keys[video] = { listed: 0, events, mistakes: most, spread: most - Math.min(...mistakes) }[controls.order.value];
    return tallies.some((each) => filter.label < 0 || each.instances || each.events);
  }).sort((a, b) => keys[b] - keys[a]);
}

// Shows the page that has this place in the list. Timelines that stay on it keep their elements.
function showPage(place) {
  first = PAGE * Math.floor(Math.max(Math.min(place, listed.length - 1), 0) / PAGE);
  const page = listed.slice(first, first + PAGE);
  for (const [video, timeline] of timelines) {
    if (page.includes(video)) continue;
    centres.set(video, timeline.centre);
    timeline.box.remove();
    timelines.delete(video);
  }
  for (const [n, video] of page.entries()) {
    if (!timelines.has(video)) timelines.set(video, new Timeline(video, centres.get(video)));
    const timeline = timelines.get(video);
    if (list.children[n] !== timeline.box) list.insertBefore(timeline.box, list.children[n] ?? null);
    for (const row of timeline.rows) {
      row.chosen = row === chosenRow() ? chosen.i : null;
      row.update();
    }
    timeline.look(Number(controls.zoom.value));
  }
  controls.count.value = page.length
    ? `${grouped(first + 1)} to ${grouped(first + page.length)} of ${grouped(listed.length)}` : "No video matches";
  controls.previous.disabled = first === 0;
  controls.next.disabled = first + PAGE >= listed.length;
  player.follow();
}

// Applies the filters, and stays with the chosen video if it is on the page, or else with the page.
function refilter(place = null) {
  const wasOnPage = timelines.has(chosen?.video);
  clearTimeout(typing);
  listVideos();
  showPage(place ?? (wasOnPage && listed.includes(chosen.video) ? listed.indexOf(chosen.video) : first));
}

// Other tracks need other rows, and a scale of their own for the scores.
function changeView() {
  filter.view = unpack(data.views[controls.view.value]);
  const { min, max, step, start } = scoreScale(filter.view);
  for (const control of [controls.slider, controls.score]) Object.assign(control, { min, max, step, value: start });
  for (const [video, timeline] of timelines) centres.set(video, timeline.centre);
  timelines.clear();
  list.replaceChildren();
  if (chosen && !tracksOf(chosen.video).includes(chosen.track)) chosen = null;
}

function changeZoom() {
  for (const timeline of timelines.values()) {
    const start = chosen?.video === timeline.video ? startOf(chosen.track, chosen.i) : null;
    const staysWithChosen = start !== null && timeline.inView(start);
    timeline.look(Number(controls.zoom.value));
    if (staysWithChosen) centreOnChosen(timeline);
  }
}

function reset() {
  form.reset();
  changeView();
  centres.clear();
  refilter(0);
}

addEventListener("resize", () => timelines.forEach((timeline) => timeline.look(timeline.zoom)));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", ({ target }) => target === controls.score && refilter()); // Enter, or a step
form.addEventListener("input", ({ target }) => {
  if (target === controls.zoom) return changeZoom();
  if (target === controls.view) changeView();
  if (target === controls.slider) controls.score.value = target.value;
  if (target === controls.score) controls.slider.value = target.value || target.min;
  const place = target === controls.search || target === controls.order ? 0 : null;
  clearTimeout(typing);
  if (target === controls.search || target === controls.score) typing = setTimeout(refilter, TYPING_PAUSE, place);
  else refilter(place);
});
controls.previous.addEventListener("click", () => showPage(first - PAGE));
controls.next.addEventListener("click", () => showPage(first + PAGE));
controls.restore.addEventListener("click", reset);
for (const [label, name] of [...data.classes.entries()].sort((a, b) => a[1].localeCompare(b[1]))) {
  controls.label.add(new Option(name, label));
}
