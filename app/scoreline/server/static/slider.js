// The threshold's slider. Each stop is a real point of the curve, so its counts are exact without asking the server.

export const POINTS = 1000;

// Scores outside [0, 1] have no default threshold. Until one is chosen, their report has no confusion matrix.
export function stopsOf({ curve, confusion_matrix: counts, threshold }) {
  const others = curve.filter((point) => point.threshold !== null && (point.tp !== counts?.tp || point.fp !== counts?.fp));
  return [...others, ...(counts ? [{ ...counts, threshold }] : [])].sort((a, b) => a.threshold - b.threshold);
}

// Returns where the slider stands for a threshold, and the words that go with it. The threshold is null if there is
// none, and undefined if only the server knows it.
export function positionOf(stops, threshold) {
  if (threshold === null) {
    const words = "These scores are not all within [0, 1], so they have no default threshold. Move the slider, or type one.";
    return { index: Math.floor(stops.length / 2), words };
  }
  const index = stops.findIndex((stop) => stop.threshold >= threshold);
  const stop = stops.find((each) => each.threshold === threshold);
  const words = stop ? describe(stop) : "Press “Score” to count the rows at this threshold.";
  return { index: index < 0 ? stops.length - 1 : index, words };
}

function describe({ tp, fp, fn, tn }) {
  const count = (value) => value.toLocaleString("en");
  const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
  return (
    `Recall (sensitivity) ${percent(tp, fn)}, specificity ${percent(tn, fp)}, precision (PPV) ${percent(tp, fp)}. ` +
    `Catches ${count(tp)} and misses ${count(fn)} of ${counted(tp + fn, "positive")}, ` +
    `with ${counted(fp, "false alarm")} among ${counted(fp + tn, "negative")}.`
  );
}

// Rounding must not claim that none or all are right, when only nearly none or all are.
function percent(right, wrong) {
  if (right + wrong === 0) return "undefined";
  const rounded = Math.round((1000 * right) / (right + wrong)) / 10;
  if (rounded === 100 && wrong > 0) return "over 99.9%";
  return rounded === 0 && right > 0 ? "under 0.1%" : `${rounded}%`;
}
