// One video's timeline: its rows, its axis, and its table of counts and times.
const TICK_PIXELS = 80;
const UNFAMILIAR = "Unlike the training videos. Do not trust these events.";
let countsOpen = data.tracks.length === 1; // as the user last left such a table

function drawCounts(parent, video) {
  const { header, texts, rows } = data.counts;
  if (!rows[video].length) return;
  const details = Object.assign(element(parent, "details", "counts"), { open: countsOpen });
  element(details, "summary", "", "Counts and times").addEventListener("click", () => (countsOpen = !details.open));
  const table = element(element(details, "div", "scroll"), "table", "figures");
  const head = table.createTHead().insertRow(), body = table.createTBody();
  for (const [n, text] of header.entries()) element(head, "th", n < texts ? "text" : "", text);
  for (const [label, ...cells] of rows[video]) {
    const row = body.insertRow(), name = element(element(row, "th"), "span", "chip", data.classes[label]);
    name.style.setProperty("--run", `hsl(${hueOf(label)} 55% 72%)`);
    for (const [n, text] of cells.entries()) element(row, "td", n + 1 < texts ? "text" : "", text);
  }
}

class Timeline {
  zoom = 1;

  // `centre` is that of the part in view, as a share of the duration.
  constructor(video, centre = 0.5) {
    Object.assign(this, { video, centre, duration: durationOf(video), box: element(null, "div", "video") });
    element(this.box, "h3", "", data.videos[video]);
    if (data.unfamiliar.includes(video)) element(this.box, "p", "warning", UNFAMILIAR);
    this.scroller = element(this.box, "div", "rows");
    this.scroller.tabIndex = -1;
    this.strip = element(this.scroller, "div", "strip");
    this.strip.timeline = this;
    this.rows = tracksOf(video).map((track) => new Row(this, track));
    this.axis = element(this.strip, "div", "axis");
    drawCounts(this.box, video);
    this.scroller.addEventListener("scroll", () => {
      const { scrollLeft, clientWidth, scrollWidth } = this.scroller;
      if (this.zoom === 1) return;
      this.centre = (scrollLeft + clientWidth / 2) / scrollWidth;
      this.draw();
    });
  }

  percent(seconds) {
    return `${100 * seconds / this.duration}%`;
  }

  // The times in view, and half as much again on each side.
  nearTimes() {
    if (this.zoom === 1) return [-Infinity, Infinity];
    return [-1, 1].map((side) => (this.centre + side / this.zoom) * this.duration);
  }

  inView(time) {
    return this.zoom === 1 || Math.abs(time / this.duration - this.centre) < 0.48 / this.zoom;
  }

  // It must be in the document.
  look(zoom, centre = this.centre) {
    Object.assign(this, { zoom, centre });
    this.strip.style.setProperty("--zoom", zoom);
    const width = this.scroller.clientWidth || 1000; // it is 0 in a hidden frame
    this.scroller.scrollLeft = width * (centre * zoom - 0.5);
    this.pixelsPerSecond = width * zoom / this.duration;
    this.draw();
  }

  draw() {
    for (const row of this.rows) row.draw();
    const rough = TICK_PIXELS / this.pixelsPerSecond;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
    const [from, to] = this.nearTimes(), last = Math.min(to, this.duration - rough / 2);
    this.axis.replaceChildren();
    for (let n = Math.max(Math.ceil(from / step), 0); n * step < last; n++) {
      element(this.axis, "span", "tick", `${Number((n * step).toPrecision(10))} s`).style.left = this.percent(n * step);
    }
  }
}
