// Scores as text. They may crowd near 0 or 1, so no fixed number of digits will do.

// Three digits or, near 1, two after the leading nines.
function scoreText(score) {
  const nines = score > 0.9 && score < 1 ? Math.floor(-Math.log10(1 - score)) : 0;
  return score.toPrecision(Math.max(3, 2 + nines));
}

// The range and step of the score controls for a view, and the value at which they start.
function scoreScale({ tracks, threshold }) {
  let lowest = Infinity, highest = -Infinity, below = -Infinity, above = Infinity;
  for (const { scores } of tracks) {
    for (let i = 0; i < scores.length; i++) {
      lowest = Math.min(lowest, scores[i]);
      highest = Math.max(highest, scores[i]);
      if (scores[i] < threshold) below = Math.max(below, scores[i]);
      else above = Math.min(above, scores[i]);
    }
  }
  if (lowest > highest) return { min: 0, max: 1, step: 0.01, start: 0 };
  const digits = Math.min(Math.max(2 - Math.ceil(Math.log10(highest - lowest || 1)), 0), 12);
  const min = roundedDown(lowest, digits), step = Number(`1e-${digits}`);
  const start = threshold === null ? min : shortestBetween(below, Math.min(threshold, above), above, digits);
  return { min, max: roundedDown(highest, digits), step, start };
}

function roundedDown(value, digits) {
  const nearest = Number(value.toFixed(digits));
  return nearest <= value ? nearest : Number((nearest - 10 ** -digits).toFixed(digits));
}

// `value` with as few digits as keep it above `below` and at most `above`, so that the same segments pass.
function shortestBetween(below, value, above, leastDigits) {
  for (let digits = leastDigits; digits < 17; digits++) {
    const rounded = Number(value.toFixed(digits));
    if (below < rounded && rounded <= above) return rounded;
  }
  return value;
}
