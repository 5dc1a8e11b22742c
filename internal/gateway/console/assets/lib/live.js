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

/** Says which row an item is, whatever else about it changes. */
const identity = (item, i) => item.id ?? item.name ?? (item.service ? `${item.service}/${item.task ?? item.scheme}` : i);

const stops = (row) => [row, ...row.querySelectorAll("*")].filter((node) => node.matches("a, button, input, select, textarea, summary, [tabindex]"));

/** Finds in a new row the counterpart of a control in the old one. */
function counterpart(control, old, row) {
  const alike = (within) => stops(within).filter((node) => node.tagName === control.tagName);
  return alike(row).find((node) => node.textContent === control.textContent) ?? alike(row)[alike(old).indexOf(control)];
}

/**
 * Shows one child for each item. Children whose items are unchanged stay as
 * they are. One that changed passes on its focus and its open details.
 */
export function sync(parent, items, render) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  const before = shown.get(parent) ?? new Map();
  const earlier = new Map([...before.values()].map(({ id, node }) => [id, node]));
  const after = new Map();
  let heir;
  items.forEach((item, i) => {
    const [key, id] = [JSON.stringify(item), identity(item, i)];
    const [node, old] = [before.get(key)?.node ?? render(item), earlier.get(id)];
    after.set(key, { id, node });
    if (!old || before.has(key)) return;
    const details = old.querySelectorAll("details");
    node.querySelectorAll("details").forEach((one, j) => (one.open = details[j]?.open ?? one.open));
    if (focused && old.contains(focused)) heir = counterpart(focused, old, node);
  });
  const kept = new Set([...after.values()].map(({ node }) => node));
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  shown.set(parent, after);
  if (focused && focused !== document.activeElement) (focused.isConnected ? focused : heir ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
}
