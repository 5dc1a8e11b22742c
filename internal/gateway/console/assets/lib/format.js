// Numbers and times, as people read them.

export const count = (n) => n.toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const compact = (n) => n.toLocaleString("en", { notation: "compact" });

export function duration(ms) {
  const short = (n) => Number(n.toPrecision(n < 100 ? 2 : 3));
  if (ms < 1000) return `${short(Number(ms))} ms`;
  if (ms < 60e3) return `${short(ms / 1000)} s`;
  if (ms < 3600e3) return `${Math.round(ms / 60e3)} min`;
  if (ms < 48 * 3600e3) return `${Math.round(ms / 3600e3)} h`;
  return `${Math.round(ms / 86400e3)} days`;
}

/** Is the time of day, with the date if that is not today. */
export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { hourCycle: "h23", hour: "2-digit", minute: "2-digit", ...(today ? { second: "2-digit" } : { month: "short", day: "numeric" }) });
}

/** Quotes one word for a POSIX shell. */
export const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
