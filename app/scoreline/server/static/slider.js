// The threshold's slider. Each stop is a real point of the curve, so its counts are exact without asking the server.

const $ = (id) => document.getElementById(id);
export const POINTS = 1000;

let stops = [];

export function setUp(report, threshold) {
  const here = { ...report.confusion_matrix, threshold };
  const others = report.curve.filter((point) => point.threshold !== null && (point.tp !== here.tp || point.fp !== here.fp));
  stops = [here, ...others].sort((a, b) => a.threshold - b.threshold);
  $("slider").max = stops.length - 1;
  $("slider").value = stops.indexOf(here);
  show();
}

// Shows the current stop, and returns its threshold. `spelling` is a shorter number that cuts alike.
export function show(spelling) {
  const stop = stops[$("slider").value];
  stop.threshold = spelling ?? stop.threshold;
  const { tp, fp, fn, tn, threshold } = stop;
  const count = (value) => value.toLocaleString("en");
  const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
  $("slider-value").textContent = $("slider").ariaValueText = threshold;
  $("live").textContent =
    `Catches ${count(tp)} and misses ${count(fn)} of ${counted(tp + fn, "positive")}, ` +
    `with ${counted(fp, "false alarm")} among ${counted(fp + tn, "other")}.`;
  return threshold;
}
