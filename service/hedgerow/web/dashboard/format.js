// Numbers and times as people read them.

export const NONE = "–";
const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const short = formatter({ maximumSignificantDigits: 3 });
const compact = formatter({ maximumSignificantDigits: 3, notation: "compact" });
const signed = (text) => text.replace(/^-/, "−");

export const count = (value) => whole(value ?? 0);

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function number(value) {
  if (!Number.isFinite(value)) return NONE;
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-3 || size >= 1e15) return signed(Number(value.toPrecision(3)).toExponential());
  return signed((size >= 1e6 ? compact : size >= 1000 ? whole : short)(value));
}

export function percent(share) {
  if (!Number.isFinite(share)) return NONE;
  const size = Math.abs(100 * share);
  if (size > 0 && size < 0.05) return "<0.1%";
  return `${number(Number((100 * share).toFixed(size < 10 || (size > 99 && size < 100) ? 1 : 0)))}%`;
}

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return NONE;
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  const [unit, size] = [
    ["days", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${unit}`;
}

export function ago(time) {
  const seconds = Math.round((Date.now() - time) / 1000);
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}
