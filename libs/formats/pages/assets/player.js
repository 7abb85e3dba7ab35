// The one player of the page. Its times are those of the timelines: seconds from the start of the video.
const player = {
  box: document.getElementById("player"),
  screen: document.querySelector("#player video"),
  problem: document.getElementById("problem"),
  playhead: element(null, "div", "playhead"),
  links: [...data.links], // a file that the user picks takes a link's place
  video: null,
  origin: null, // the file's timestamp at its start, which need not be 0; null until the file has loaded
  wanted: null, // { start, end, playing }: what to show once it has
  end: Infinity,

  show(video, start, end, playing) {
    this.wanted = { start, end, playing };
    if (video !== this.video) this.load(video);
    else if (this.origin !== null) this.seek();
  },

  load(video) {
    Object.assign(this, { video, origin: null });
    this.playhead.remove();
    this.screen.pause();
    this.say(this.links[video] ? "" : this.box.dataset.unlinked);
    this.screen.hidden = !this.links[video];
    if (this.links[video]) this.screen.src = this.links[video];
  },

  loaded() {
    const { screen, video } = this, expected = data.durations[video];
    if (!this.links[video]) return;
    if (!screen.videoWidth) return this.failed(); // the browser knows the sound's format, but not the picture's
    this.origin = screen.currentTime;
    const differs = (length) => Number.isFinite(length) && Math.abs(length - expected) > 2 + 0.02 * expected;
    if (expected && differs(screen.duration) && differs(screen.duration - this.origin)) {
      this.say(`This file lasts ${screen.duration.toFixed(1)} s, but the timeline ${expected.toFixed(1)} s. `
        + "Is it the right video?");
    }
    this.seek();
  },

  // Browsers give one error for a file that is missing and for one that they cannot decode.
  failed() {
    const link = this.links[this.video], convert = "Convert it to H.264, as in: ffmpeg -i in.avi -pix_fmt yuv420p out.mp4";
    if (!link) return;
    this.screen.hidden = true;
    this.say(link.startsWith("blob:") || !this.screen.error
      ? `This browser cannot play the video's format. ${convert}`
      : `Cannot play ${readablePath(link)}. If it is not there, seen from this page's folder, put it back. `
        + `If it is, this browser cannot play its format. ${convert}`);
  },

  describe(heading, text) {
    const [first, second] = document.getElementById("details").children;
    [first.textContent, second.textContent] = [heading, text];
  },

  say(message) {
    this.problem.hidden = !message;
    this.problem.firstChild.textContent = message;
  },

  seek() {
    const { start, end, playing } = this.wanted;
    this.end = end;
    this.screen.currentTime = this.origin + start;
    if (playing) this.play();
    else this.screen.pause();
  },

  play() {
    this.screen.play().catch(() => {}); // it is refused when another event interrupts it, or after an error
  },

  toggle() {
    if (this.origin === null) return;
    if (this.screen.paused) this.play();
    else this.screen.pause();
  },

  // Stops at the event's end, and moves the line on the timeline.
  follow() {
    if (this.origin === null) return;
    if (this.screen.currentTime - this.origin >= this.end && !this.screen.paused) {
      this.screen.pause();
      this.screen.currentTime = this.origin + this.end;
      this.end = Infinity;
    }
    const timeline = timelines.get(this.video);
    if (!timeline) return;
    this.playhead.style.left = timeline.percent(Math.min(this.screen.currentTime - this.origin, timeline.duration));
    if (this.playhead.parentNode !== timeline.strip) timeline.strip.append(this.playhead);
  },
};

function readablePath(link) {
  try {
    return decodeURIComponent(link);
  } catch {
    return link; // the file's name is not UTF-8
  }
}

function followEachFrame() {
  player.follow();
  cancelAnimationFrame(player.frame);
  if (!player.screen.paused) player.frame = requestAnimationFrame(followEachFrame);
}

player.screen.addEventListener("loadedmetadata", () => player.loaded());
player.screen.addEventListener("error", () => player.failed());
player.screen.addEventListener("play", followEachFrame); // timeupdate alone comes only four times a second
player.screen.addEventListener("timeupdate", () => player.follow());
player.screen.addEventListener("seeking", () => {
  if (player.screen.currentTime - player.origin > player.end) player.end = Infinity; // the user has left the event
});
// The browser's controls cover the picture for longer than many events last, so they wait for the pointer.
player.screen.addEventListener("pointerenter", () => (player.screen.controls = true));
player.screen.addEventListener("pointerleave", ({ pointerType }) => (player.screen.controls = pointerType !== "mouse"));
player.problem.querySelector("input").addEventListener("change", ({ target }) => {
  if (!target.files.length) return;
  player.links[player.video] = URL.createObjectURL(target.files[0]);
  target.value = "";
  document.getElementById("browser").classList.add("with-video");
  player.load(player.video);
});
document.getElementById("speed").addEventListener("change", ({ target }) => {
  player.screen.defaultPlaybackRate = player.screen.playbackRate = Number(target.value);
});
