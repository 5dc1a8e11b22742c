// Keeps what is shown up to date.

let report = () => {};
const failures = new Map();

/** Calls back with an error while any poll is failing, and with nothing after. */
export function onConnection(callback) {
  report = callback;
}

function note(poller, error) {
  if (failures.get(poller)?.message === error?.message) return;
  if (error) failures.set(poller, error);
  else failures.delete(poller);
  report(failures.values().next().value);
}

/**
 * Runs load now and then again and again, while the tab is in view and until
 * the signal ends. Returns a function that starts it afresh at once.
 */
export function poll(signal, every, load) {
  let timer, attempt;
  const stop = () => {
    clearTimeout(timer);
    attempt?.abort();
  };
  const run = async () => {
    stop();
    const mine = (attempt = new AbortController()).signal;
    const error = await load(mine).then(() => undefined, (failure) => failure);
    if (mine.aborted) return;
    note(run, error);
    if (!document.hidden) timer = setTimeout(run, every);
  };
  document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  signal.addEventListener("abort", () => {
    stop();
    note(run);
  });
  run();
  return run;
}

const shown = new WeakMap();

/**
 * Shows one child for each item. Children whose items are unchanged stay as
 * they are, and so keep their focus and selection.
 */
export function sync(parent, items, render) {
  const before = shown.get(parent) ?? new Map();
  const after = new Map();
  for (const item of items) {
    const key = JSON.stringify(item);
    after.set(key, before.get(key) ?? render(item));
  }
  const kept = new Set(after.values());
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  shown.set(parent, after);
}
