// What a script sees, and what decides that it has ended. A script can change
// the objects that this code uses, so the parent checks every limit again.
(function (maxParallel, maxLog, maxOutput, maxRequest) {
  "use strict";
  const { send } = globalThis, { parse, stringify, rawJSON } = JSON;
  delete globalThis.send;

  const calls = [], queue = [], timers = new Map();
  let running = 0, logged = 0, lastTimer = 0;
  // ended is how the script's own promise settled. A script may leave calls
  // behind without a mistake once one has failed, or lost a race.
  let ended, mayLeaveCalls = false;
  const thrown = { error: null };

  // Only the script's code is in the file <input>.
  const lineOf = (error) => Number(/<input>:(\d+)/.exec(error?.stack)?.[1] ?? 0);

  // Integers beyond 2^53 are BigInts, so that an id passes through unchanged.
  const exact = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const fromJSON = (text) => (/[^\d."]\d{16}|^\d{16}/.test(text) ? parse(text, exact) : parse(text));

  // plain spares a value from becoming {}.
  function plain(key, value) {
    if (typeof value === "bigint") return rawJSON(String(value));
    if (typeof value === "string") return value.toWellFormed(); // it may have been cut inside a character
    if (typeof value !== "object") return value;
    if (value instanceof Promise) throw new TypeError(`${key ? `"${key}"` : "the value"} is a promise: put await before it, or use await Promise.all(...)`);
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set || value instanceof Iterator) return [...value];
    return value instanceof Error ? String(value) : value;
  }
  const toJSON = (value) => stringify(value, plain);

  // watched is a call's promise, which throws if it is used as its value.
  function watched(promise, call) {
    const forgot = () => {
      throw new TypeError(`the call of ${call.name} on line ${call.line} is a promise: put await before it`);
    };
    const get = (_, key) => {
      if (key === "constructor") return undefined; // so that await goes through then
      if (key !== "then" && key !== "catch" && key !== "finally") forgot();
      return (...handlers) => {
        call.awaited = true;
        return promise[key](...handlers);
      };
    };
    return new Proxy(promise, { get, ownKeys: forgot, has: forgot });
  }

  function callTool(name, args) {
    if (typeof name !== "string") throw new TypeError("call_tool takes a tool's name, and then an object of arguments");
    const body = toJSON(args ?? {});
    if (body?.[0] !== "{") throw new TypeError(`the arguments of ${name} must be an object`);
    const error = new Error(); // made here, to have the caller's line
    const call = { id: calls.length, name: name.slice(0, 256), line: lineOf(error), body, error };
    calls.push(call);
    queue.push(call);
    const promise = new Promise((resolve, reject) => Object.assign(call, { resolve, reject }));
    startQueued();
    return watched(promise, call);
  }

  function startQueued() {
    for (; running < maxParallel && queue.length > 0; running++) {
      const call = queue.shift();
      if (call.body.length > maxRequest) send("limit", 0, "request", call.line, "");
      else send("call", call.id, call.name, call.line, call.body);
      call.body = undefined;
    }
  }

  function show(value) {
    try {
      return typeof value === "object" && !(value instanceof Error) ? toJSON(value) : String(value);
    } catch (error) {
      return `[${error.message}]`;
    }
  }

  function log(...values) {
    if (logged > maxLog) return;
    const line = values.map(show).join(" ").slice(0, maxLog) + "\n";
    logged += line.length;
    send("log", 0, "", 0, line);
  }

  function fail(error, line = lineOf(error)) {
    // QuickJS throws null when it has no room for an error either.
    if (error === null || (error instanceof Error && /^(out of memory|string too long|invalid string length)$/.test(error.message))) {
      send("limit", 0, "memory", line, "");
    } else {
      send("error", 0, "", line, show(error).slice(0, maxLog));
    }
  }

  function finish(value) {
    const left = calls.find((call) => !call.awaited || !call.done);
    if (left && !mayLeaveCalls) {
      return fail(`the script ended without waiting for ${left.name}: put await before the call, and before any async function around it`, left.line);
    }
    if (left && !left.awaited) log(`Nothing waited for the call of ${left.name} on line ${left.line}: is an await missing?`);
    let body;
    try {
      body = toJSON(value) ?? "";
    } catch (error) {
      const deep = error instanceof InternalError && error.message === "stack overflow";
      return deep ? send("limit", 0, "depth", 0, "") : fail(error);
    }
    if (body.length > maxOutput) send("limit", 0, "output", 0, "");
    else send("return", 0, "", 0, body);
  }

  for (const name of ["race", "any"]) {
    const original = Promise[name];
    Promise[name] = function (promises) {
      mayLeaveCalls = true;
      return original.call(this, promises);
    };
  }

  Object.assign(globalThis, {
    call_tool: callTool,
    search_tools: (query, options) => callTool("search_tools", typeof query === "string" ? { query, ...options } : query),
    console: { log, info: log, warn: log, error: log, debug: log },
    setTimeout(run, delay, ...args) {
      timers.set(++lastTimer, { at: Date.now() + (Number(delay) || 0), run, args });
      return lastTimer;
    },
    clearTimeout: (id) => void timers.delete(id),
  });

  const firstTimer = () => timers.entries().reduce((first, next) => (next[1].at < first[1].at ? next : first));

  const engine = {
    start(code, input) {
      let lines = 0;
      try {
        globalThis.input = input ? fromJSON(input) : undefined;
        lines = code.split("\n").length;
        const body = (0, eval)(`(async function () { try {${code}\n} catch (error) { __engine.caught(error) } })`);
        body().then((value) => (ended ??= { value }), (error) => (ended ??= { error }));
      } catch (error) {
        ended = { error, line: Math.min(lineOf(error), lines) }; // an unclosed bracket is found past the end
      }
    },

    // caught allocates nothing. With no memory left, a rejection would be lost.
    caught(error) {
      thrown.error = error;
      ended ??= thrown;
    },

    answer(id, ok, text) {
      const call = calls[id], { resolve, reject, error } = call;
      calls[id] = Object.assign(call, { done: true, resolve: null, reject: null, error: null }); // lets go of the value
      running--;
      startQueued();
      try {
        if (ok) return resolve(fromJSON(text));
      } catch (unreadable) {
        return reject(unreadable);
      }
      mayLeaveCalls = true;
      reject(Object.assign(error, { name: "ToolError", message: `${call.name}: ${text}`, tool: call.name }));
    },

    tick() {
      const [id, { run, args }] = firstTimer();
      timers.delete(id);
      try {
        run(...args);
      } catch (error) {
        ended ??= { error };
      }
    },

    // idle returns the milliseconds until the next timer, or -1.
    idle() {
      if (ended) "error" in ended ? fail(ended.error, ended.line) : finish(ended.value);
      else if (timers.size > 0) return Math.min(Math.max(firstTimer()[1].at - Date.now(), 0), 2 ** 30) | 0;
      else if (running === 0) fail("the script waits for a promise that nothing will resolve, or whose function ran out of limits.scripts.memory");
      return -1;
    },
  };
  Object.defineProperty(globalThis, "__engine", { value: Object.freeze(engine) });
})
