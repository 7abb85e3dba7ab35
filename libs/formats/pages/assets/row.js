// One track of one video. Only the segments near the part in view are in the document.
const MAX_LANES = 6, MAX_SEGMENTS = 1000, LETTER_PIXELS = 6.5;

// A narrow segment shows only the start of its name, so there the words that it shares with another are left out.
const sortedNames = [...data.classes].sort(), placeOfName = new Map(sortedNames.map((name, place) => [name, place]));
const shortNames = data.classes.map((name) => {
  const neighbours = [-1, 1].map((side) => sortedNames[placeOfName.get(name) + side]).filter(Boolean);
  const breaks = [...name.matchAll(/[\s_./:-](?=.)|\p{Ll}(?=\p{Lu})/gu)].map((match) => match.index + 1);
  const shared = breaks.findLast((length) => neighbours.some((other) => other.startsWith(name.slice(0, length))));
  return shared > 6 ? `${[...name].slice(0, 3).join("")}…${name.slice(shared)}` : name;
});

function describeSegment(track, i) {
  const start = startOf(track, i), end = endOf(track, i), digits = end - start < 0.5 ? 3 : 2;
  const parts = [`${start.toFixed(digits)} to ${end.toFixed(digits)} s (${(end - start).toFixed(digits)} s)`];
  if (track.scores) parts.push(`score ${scoreText(track.scores[i])}`);
  if (track.outcomes) parts.push(data.outcomes[track.outcomes[i]]);
  return parts.join(", ");
}

// The lane of each segment, from 0. The best come first and take the top. Neighbours that barely overlap share one.
function assignLanes(track, segments, slack) {
  const lanes = [], laneOf = new Map(); // a lane is a list of [start, end] in order of time
  for (const i of segments) {
    const start = startOf(track, i), end = endOf(track, i);
    const margin = Math.min(slack, Math.max(end - start, 0) / 6), core = [start + margin, end - margin];
    for (let number = 0; !laneOf.has(i); number++) {
      const lane = (lanes[number] ??= []), place = firstEndingAfter(lane, core[0]);
      if (place < lane.length && lane[place][0] < core[1]) continue;
      lane.splice(place, 0, core);
      laneOf.set(i, number);
    }
  }
  return laneOf;
}

function firstEndingAfter(lane, time) {
  let low = 0, high = lane.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane[middle][1] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Row {
  drawn = new Map(); // segment -> its button
  chosen = null; // the segment that the player has, if it is in this row
  allLanes = false;

  constructor(timeline, track) {
    Object.assign(this, { timeline, track });
    const box = element(timeline.strip, "div", track.scores ? "row run" : "row truth");
    const name = element(box, "div", "name");
    if (track.name) element(name, "span", "chip", track.name).style.setProperty("--run", track.colour);
    this.count = element(name, "small");
    this.more = element(name, "button", "more");
    this.more.addEventListener("click", () => {
      this.allLanes = !this.allLanes;
      this.draw();
    });
    this.crowded = element(name, "span", "crowded");
    this.lanes = element(box, "div", "lanes");
    this.lanes.role = "group";
    this.lanes.ariaLabel = `${data.videos[timeline.video]} ${track.name}`;
  }

  // After a change of the filter.
  update() {
    const { track, timeline } = this, { events, instances, correct } = tally(track, timeline.video);
    this.shown = passing(track, timeline.video);
    this.laneOf = assignLanes(track, this.shown, timeline.duration / 300);
    this.count.textContent = track.truth
      ? `${grouped(correct)} of ${grouped(instances)} found, ${counted(events - correct, "false positive")}`
      : counted(events, "event");
  }

  draw() {
    const { track, laneOf } = this, [from, to] = this.timeline.nearTimes();
    if (laneOf.get(this.chosen) >= MAX_LANES) this.allLanes = true;
    const deep = this.shown.filter((i) => laneOf.get(i) >= MAX_LANES).length;
    const inLanes = this.allLanes ? this.shown : this.shown.filter((i) => laneOf.get(i) < MAX_LANES);
    const near = inLanes.filter((i) => endOf(track, i) >= from && startOf(track, i) <= to);
    const wanted = new Set(near.slice(0, MAX_SEGMENTS));
    if (laneOf.has(this.chosen)) wanted.add(this.chosen);
    this.place(wanted);

    this.lanes.style.setProperty("--lanes", 1 + inLanes.reduce((most, i) => Math.max(most, laneOf.get(i)), 0));
    this.more.hidden = !deep;
    this.more.textContent = this.allLanes ? "Show fewer lanes" : `Show ${grouped(deep)} more in lower lanes`;
    const undrawn = near.length - MAX_SEGMENTS;
    this.crowded.textContent = undrawn > 0 ? `${grouped(undrawn)} here are not drawn. Zoom in to see them.` : "";
  }

  // Buttons that are there already stay, and keep the focus. One of them is the row's stop for the Tab key.
  place(wanted) {
    for (const [i, button] of this.drawn) {
      if (wanted.has(i)) continue;
      button.remove();
      this.drawn.delete(i);
    }
    const ordered = [...wanted].sort(byTime(this.track)), stop = wanted.has(this.chosen) ? this.chosen : ordered[0];
    let following = null;
    for (const i of ordered.reverse()) {
      if (!this.drawn.has(i)) this.drawn.set(i, this.lanes.insertBefore(this.button(i), following));
      following = this.drawn.get(i);
      const name = this.fittingName(i);
      if (following.textContent !== name) following.textContent = name;
      following.style.setProperty("--lane", this.laneOf.get(i));
      following.tabIndex = i === stop ? 0 : -1;
      following.ariaCurrent = i === this.chosen ? "true" : null;
    }
  }

  fittingName(i) {
    const { track, timeline } = this, name = data.classes[track.labels[i]];
    const pixels = (endOf(track, i) - startOf(track, i)) * timeline.pixelsPerSecond;
    return pixels >= LETTER_PIXELS * name.length ? name : shortNames[track.labels[i]];
  }

  button(i) {
    const { track, timeline } = this, label = track.labels[i], start = startOf(track, i);
    const button = element(null, "button", track.outcomes?.[i] ? "segment false" : "segment");
    button.style.left = timeline.percent(start);
    button.style.width = timeline.percent(endOf(track, i) - start);
    button.style.setProperty("--hue", hueOf(label));
    button.title = button.ariaLabel = `${data.classes[label]}: ${describeSegment(track, i)}`;
    button.segment = { video: timeline.video, track, i };
    return button;
  }
}
