// Choosing what to play, by mouse or keyboard.
let chosen = null; // { video, track, i }
let moment = null; // { video, time }, if the user has since clicked beside the segments

function chosenRow() {
  return timelines.get(chosen?.video)?.rows.find((row) => row.track === chosen.track);
}

// Of a segment that is too long for the view, the start is shown.
function centreOnChosen(timeline) {
  const [start, end] = [startOf, endOf].map((timeOf) => timeOf(chosen.track, chosen.i) / timeline.duration);
  timeline.look(timeline.zoom, Math.min((start + end) / 2, start + 0.4 / timeline.zoom));
}

// Marks a segment, gives its details, and has the player show it.
function choose(segment, playing) {
  const { video, track, i } = segment, before = chosenRow();
  chosen = segment;
  moment = null;
  if (!timelines.has(video) && listed.includes(video)) showPage(listed.indexOf(video));
  for (const row of new Set([before, chosenRow()].filter(Boolean))) {
    row.chosen = row === chosenRow() ? i : null;
    row.draw();
  }
  const place = [data.videos[video], track.name].filter(Boolean).join(", ");
  player.describe(`${data.classes[track.labels[i]]}: ${describeSegment(track, i)}`, place);
  player.show(video, startOf(track, i), endOf(track, i), playing);
}

function playFrom(place) {
  moment = place;
  player.describe(`From ${moment.time.toFixed(2)} s`, data.videos[moment.video]);
  player.show(moment.video, moment.time, Infinity, true);
}

function replay() {
  if (moment) playFrom(moment);
  else if (chosen) choose(chosen, true);
}

// Plays a segment that may be out of sight.
function goTo(segment) {
  if (!segment) return;
  choose(segment, true);
  const { timeline, drawn } = chosenRow();
  if (!timeline.inView(startOf(segment.track, segment.i))) centreOnChosen(timeline);
  drawn.get(segment.i).focus({ preventScroll: true });
  revealChosen();
}

// Scrolls the window so that the segment is neither outside it nor under the player.
function revealChosen() {
  const button = chosenRow()?.drawn.get(chosen.i);
  if (!button) return;
  const { top, bottom } = button.getBoundingClientRect(), panel = player.box.getBoundingClientRect();
  const isBeside = panel.left >= list.getBoundingClientRect().right;
  const floor = innerHeight - (isBeside ? 0 : panel.height);
  if (top < 80 || bottom > floor - 10) scrollBy(0, top - floor / 2);
}

// The segment after (1) or before (-1) the user's place, in this video or a further one. Off the page, it starts anew.
function neighbour(direction) {
  const track = chosen?.track ?? filter.view.tracks[0], place = moment ?? chosen;
  const here = timelines.has(place?.video) ? place.video : null, order = byTime(track);
  const offset = (i) => (moment ? startOf(track, i) - moment.time : order(i, chosen.i));
  for (let n = here === null ? first : listed.indexOf(here); n in listed; n += direction) {
    const video = listed[n];
    const further = passing(track, video).filter((i) => video !== here || direction * offset(i) > 0);
    if (further.length) return { video, track, i: further.sort(order).at(direction > 0 ? 0 : -1) };
  }
  return null;
}

// The segment nearest in time in the row below (1) or above (-1).
function inNextRow(direction) {
  const all = listed.slice(first, first + PAGE).flatMap((video) => timelines.get(video).rows);
  const rows = all.filter((row) => row.shown.length), row = rows[rows.indexOf(chosenRow()) + direction];
  if (!row) return null;
  const distance = (i) => Math.abs(startOf(row.track, i) - startOf(chosen.track, chosen.i));
  const i = row.shown.reduce((best, other) => (distance(other) < distance(best) ? other : best));
  return { video: row.timeline.video, track: row.track, i };
}

const PAGE_KEYS = { n: () => goTo(neighbour(1)), p: () => goTo(neighbour(-1)) };
const TIMELINE_KEYS = {
  ...PAGE_KEYS,
  arrowright: PAGE_KEYS.n,
  arrowleft: PAGE_KEYS.p,
  arrowdown: () => goTo(inNextRow(1)),
  arrowup: () => goTo(inNextRow(-1)),
  " ": () => player.toggle(),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:is([type=search], [type=number])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = (event.target.segment ? TIMELINE_KEYS : PAGE_KEYS)[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (event.target.segment && !event.target.ariaCurrent) choose(event.target.segment, false); // a screen reader's focus
  action();
});
list.addEventListener("keyup", (event) => {
  if (event.target.segment && event.key === " ") event.preventDefault(); // Firefox would click the button
});
list.addEventListener("focusin", ({ target }) => {
  if (!target.segment || target.ariaCurrent || !target.matches(":focus-visible")) return;
  choose(target.segment, false); // reached with Tab
  revealChosen();
});
list.addEventListener("click", ({ target, clientX }) => {
  if (target.segment) {
    choose(target.segment, true);
    target.focus({ preventScroll: true }); // Safari gives a clicked button no focus
  } else if (target.matches(".lanes, .axis, .tick")) { // play on from there: a missed event has nothing to click
    const { timeline } = target.closest(".strip"), { left, width } = timeline.strip.getBoundingClientRect();
    playFrom({ video: timeline.video, time: timeline.duration * (clientX - left) / width });
  }
});
// The player grows when it gets a picture or a message, and may then cover the segment.
new ResizeObserver(() => document.activeElement.segment && revealChosen()).observe(player.box);
document.getElementById("back").addEventListener("click", (event) => stepFrom(event.target, -1));
document.getElementById("forward").addEventListener("click", (event) => stepFrom(event.target, 1));
document.getElementById("again").addEventListener("click", replay);

function stepFrom(button, direction) {
  goTo(neighbour(direction));
  button.focus({ preventScroll: true }); // so that Enter presses it again
}

reset();
if (data.links[listed[0]]) player.show(listed[0], 0, Infinity, false);
