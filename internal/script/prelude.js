// What a script sees, and what decides that it has ended. A script can change
// the objects that this code uses, so the parent checks every limit again.
(function (maxParallel, maxLog, maxOutput, maxRequest) {
  "use strict";
  const { send } = globalThis, { parse, stringify, rawJSON } = JSON;
  delete globalThis.send;

  const calls = [], queue = [], timers = new Map();
  let running = 0, logged = 0, lastTimer = 0;
  // ended is how the script's own promise settled.
  let ended;
  const thrown = { error: null };
  // Leaving a call behind is a forgotten await, unless the script has raced its
  // calls, or one has failed beside others, as in Promise.all.
  let mayLeaveCalls = false;
  // settle resolves or rejects the call that was answered last.
  let settle;

  class ToolError extends Error {}
  ToolError.prototype.name = "ToolError";

  // Only the script's code is in the file <input>.
  const lineOf = (error) => Number(/<input>:(\d+)/.exec(error?.stack)?.[1] ?? 0);

  // Integers beyond 2^53 are BigInts, so that an id passes through unchanged.
  const exact = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const fromJSON = (text, hasLongInteger) => (hasLongInteger ? parse(text, exact) : parse(text));
  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };

  // plain spares a value from becoming {}.
  function plain(key, value) {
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
    const error = new ToolError(); // made here, to have the caller's line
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

  // QuickJS throws null when it has no room for an error either.
  const outOfMemory = ["out of memory", "string too long", "invalid string length"];
  const isOutOfMemory = (error) => error === null || (error instanceof Error && outOfMemory.includes(error.message));

  function fail(error, line = lineOf(error)) {
    if (isOutOfMemory(error)) {
      send("limit", 0, "memory", line, "");
    } else {
      send("error", 0, "", line, show(error).slice(0, maxLog));
    }
  }

  const isOpen = (call) => !call.awaited || !call.done;

  function finish(value) {
    const left = calls.find(isOpen);
    if (left && !mayLeaveCalls) {
      return fail(`the script ended without waiting for ${left.name}: put await before the call, and before any async function around it`, left.line);
    }
    if (left) log(`The script ended without waiting for ${left.name} on line ${left.line}. Calls that it left behind may or may not have run.`);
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
    ToolError,
    console: { log, info: log, warn: log, error: log, debug: log, dir: log, table: log },
    atob(text) {
      const bytes = Uint8Array.fromBase64(String(text));
      let decoded = "";
      for (let at = 0; at < bytes.length; at += 4096) decoded += String.fromCharCode(...bytes.subarray(at, at + 4096));
      return decoded;
    },
    btoa(text) {
      if (/[^\x00-\xff]/.test(text)) throw new RangeError("btoa takes only Latin-1: for other text, use btoa(unescape(encodeURIComponent(text)))");
      return Uint8Array.from(String(text), (character) => character.charCodeAt(0)).toBase64();
    },
    setTimeout(run, delay, ...args) {
      timers.set(++lastTimer, { at: Date.now() + (Number(delay) || 0), run, args });
      return lastTimer;
    },
    clearTimeout: (id) => void timers.delete(id),
  });

  const firstTimer = () => timers.entries().reduce((first, next) => (next[1].at < first[1].at ? next : first));

  function compile(code) {
    if (code.trimStart().startsWith("```")) throw "SyntaxError: send the code alone, with no Markdown fence"; // it would parse, as a template
    try {
      return (0, eval)(`(async function () { try {${code}\n} catch (error) { __engine.caught(error) } })`);
    } catch {
      return (0, eval)(`(async function () {${code}\n})`); // for an error that does not speak of the catch
    }
  }

  const engine = {
    start(code, input, hasLongInteger) {
      try {
        globalThis.input = input ? fromJSON(input, hasLongInteger) : undefined;
        compile(code)().then((value) => (ended ??= { value }), (error) => (ended ??= { error }));
      } catch (error) {
        const lines = code.split("\n").length;
        ended = lineOf(error) > lines ? { error: "SyntaxError: the code ends too early, or its brackets do not match", line: lines } : { error };
      }
    },

    // caught allocates nothing. With no memory left, a rejection would be lost.
    caught(error) {
      thrown.error = error;
      ended ??= thrown;
    },

    // answer only parses. While the text takes up memory too, there may be no
    // room to settle a promise, and QuickJS would drop that without an error.
    answer(id, ok, text, hasLongInteger) {
      const call = calls[id], { resolve, reject, error } = call;
      Object.assign(call, { done: true, resolve: null, reject: null, error: null }); // lets go of the value
      try {
        if (ok) return void (settle = resolve.bind(null, fromJSON(text, hasLongInteger)));
      } catch (unreadable) {
        text = `it ran, but its result ${isOutOfMemory(unreadable) ? "does not fit in limits.scripts.memory: ask for less" : `cannot be read: ${unreadable}`}`;
      }
      mayLeaveCalls ||= calls.some((other) => other !== call && isOpen(other));
      settle = reject.bind(null, Object.assign(error, { message: `${call.name}: ${text}`, tool: call.name }));
    },

    resume() {
      running--;
      startQueued();
      settle();
      settle = undefined;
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
