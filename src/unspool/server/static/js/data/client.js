// All data comes through here: from the server, or from the answers that an exported file holds.

import { parseJson } from "../core/format.js";
import { recall, remember } from "../core/preferences.js";
import { encode, go, queryString } from "../core/router.js";

/** @import { Query } from "../core/router.js" */
/** @import { About, Fault } from "./types.js" */
/** @typedef {(string | number)[]} Path The parts after /api/v1, such as `["runs", id, "steps", 12]`. */

/** @type {{run: string, fetch: (path: string, init?: RequestInit) => Promise<Response>} | undefined} */
const embedded = Reflect.get(globalThis, "unspoolOffline");
const UNREACHABLE = "the server does not answer; check that `unspool ui` is still running";
const ASKING_MILLISECONDS = 400;

let token = recall("token", "sessionStorage");
const choices = {
  redact: recall("redact", "sessionStorage") ?? "",
  project: recall("project", "sessionStorage") ?? "",
};

// A link that is opened in a new tab has no token, so it asks the open tabs. Only this origin's can hear or answer.
const otherTabs = embedded ? null : new BroadcastChannel("unspool.token");
otherTabs?.addEventListener(
  "message",
  ({ data }) => data === null && about.version && otherTabs.postMessage({ token, ...choices }),
);

/** The run of an exported file, or undefined where there is a server. */
export const exportedRun = embedded?.run;

/**
 * Filled by `connect`.
 * @type {About}
 */
export const about = {
  version: "",
  store: null,
  jobs: [],
  offline: Boolean(embedded),
  redacted: false,
  can: [],
  team: null,
};

export class ApiError extends Error {
  /** @param {Fault} fault */
  constructor({ code, message, command }) {
    super(message);
    this.code = code;
    this.command = command;
  }
}

/**
 * It is kept for this browser tab only, so that a reload works.
 * @param {string} given
 */
export function useToken(given) {
  token = given;
  remember("token", given, "sessionStorage");
}

export function currentToken() {
  return token;
}

/**
 * For this browser tab, and those that are opened from it.
 * @param {"redact" | "project"} name
 * @param {string} value
 */
export function choose(name, value) {
  choices[name] = value;
  remember(name, value, "sessionStorage");
}

/** @returns {Promise<void>} */
function borrowToken() {
  let isLate = false;
  return new Promise((done) => {
    otherTabs?.addEventListener("message", ({ data }) => {
      if (token || typeof data?.token !== "string") return;
      useToken(data.token);
      choose("redact", data.redact);
      choose("project", data.project);
      if (isLate) go(location.hash); // which connects again
      done();
    });
    otherTabs?.postMessage(null);
    setTimeout(() => {
      isLate = true;
      done();
    }, ASKING_MILLISECONDS);
  });
}

/** @returns {Promise<{sign_in: boolean} | null>} Null but on a team's server. */
export function signInOffer() {
  return fetch("/auth")
    .then((answer) => answer.json())
    .catch(() => null);
}

export async function connect() {
  if (!(embedded || token)) await borrowToken();
  if (!(embedded || token)) throw new ApiError({ code: "unauthorized", message: "this link has no token" });
  Object.assign(about, await get(["about"]));
}

/**
 * Whether a page, tab or action can be offered here.
 * @param {{needsServer?: boolean}} feature
 */
export function isAvailable(feature) {
  return !(feature.needsServer && embedded);
}

/** @param {"originals" | "annotate" | "audit" | "hold"} ability */
export function can(ability) {
  return about.can.includes(ability);
}

/** @param {string} kind A job's. */
export function canRun(kind) {
  return about.jobs.includes(kind);
}

/**
 * @param {Path} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 */
export async function get(path, query = {}, signal = undefined) {
  return parseJson(await (await request(path, query, { signal })).text());
}

/**
 * @param {Path} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 */
export async function getBytes(path, query = {}, signal = undefined) {
  return (await request(path, query, { signal })).blob();
}

/**
 * @param {"POST" | "DELETE"} method
 * @param {Path} path
 * @param {object} [body]
 */
export async function send(method, path, body = undefined) {
  const init = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return parseJson((await (await request(path, {}, { method, ...init })).text()) || "null");
}

/**
 * @param {Path} path
 * @param {Query} query
 * @param {RequestInit} init
 */
async function request(path, query, init) {
  const address = `/api/v1/${path.map(encode).join("/")}${queryString(query)}`;
  const headers = {
    ...init.headers,
    Authorization: `Bearer ${token}`,
    ...(choices.redact && { "Unspool-Redact": choices.redact }),
    ...(choices.project && { "Unspool-Project": choices.project }),
  };
  const response = await (embedded ? embedded.fetch(address, init) : fetch(address, { ...init, headers })).catch(() => {
    init.signal?.throwIfAborted();
    throw new ApiError({ code: "unreachable", message: UNREACHABLE });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new ApiError(answer?.error ?? { code: "internal", message: `the server answered ${response.status}` });
}
