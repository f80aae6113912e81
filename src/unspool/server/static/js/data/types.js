// The server's answers, as far as the page reads them. /api/v1/openapi.json has them in full.

/** @typedef {number | string} Index A step's number: 12, or "12.1". */
/** @typedef {{user: string, role: string, project: string, projects: string[]}} Membership */
/** @typedef {{redacted: boolean, can: string[], team: Membership | null}} Rights */
/** @typedef {{version: string, store: string | null, jobs: string[], offline: boolean} & Rights} About */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string | null} name
 * @property {string} status
 * @property {string | null} created
 * @property {number | null} duration
 * @property {string[]} command
 * @property {{kind: string, name: string} | null} entry
 * @property {Record<string, string>} tags
 * @property {string | null} parent
 * @property {Index | null} forked_at
 * @property {string[]} changes
 * @property {{format: string, source: string, lacks: string[], dated: boolean} | null} imported
 * @property {number | null} exit_status
 * @property {number} step_count
 * @property {string | null} problem
 * @property {string | null} [error]
 * @property {string} [version] Changes as it grows.
 */

/** @typedef {{input_tokens: number | null, output_tokens: number | null}} Usage */
/** @typedef {{step: Index, finding: string}} Anomaly */
/** @typedef {{models: string[], tools: string[], stop_reason: string | null, anomaly?: Anomaly | null}} ListedFields */
/** @typedef {Run & Usage & ListedFields} Listed */
/** @typedef {Usage & {id: string, runs: string[], failed: number, started: string, latest: string}} Conversation */

/**
 * @typedef {object} ReportFields
 * @property {Record<string, any>} conditions
 * @property {unknown} input
 * @property {unknown} output
 * @property {{kind: string, name: string, details: object, step: Index | null, after: Index | null}[]} annotations
 * @property {Record<string, unknown>} flags
 * @property {string | null} traceback
 * @property {{what: string, advice: string, step: Index | null, location: string | null}[]} escapes
 * @property {Record<string, number>} files
 * @property {string} stdout
 * @property {string} stderr
 */
/** @typedef {Listed & ReportFields} Report */

/**
 * @typedef {object} Row A step as the timeline has it, with no payload.
 * @property {string} index
 * @property {number} position In `view.rows`, where a step comes just before those inside it.
 * @property {Row | undefined} parent
 * @property {number} depth
 * @property {number} inside How many steps lie inside it, at any depth.
 * @property {string} kind
 * @property {string} name
 * @property {number} lane
 * @property {number} started
 * @property {number | null} duration
 * @property {string} state
 * @property {string} origin
 * @property {boolean} failed
 */

/**
 * @typedef {object} StepFields
 * @property {Index} index
 * @property {string} kind
 * @property {string} name
 * @property {string} state
 * @property {string} origin
 * @property {number} started
 * @property {number | null} duration
 * @property {number | null} queued
 * @property {number | null} first_token
 * @property {number | null} model_time
 * @property {number | null} tool_time
 * @property {string | null} location
 * @property {string} summary
 * @property {string | null} error
 * @property {string[]} notes
 * @property {string | null} linked_run
 * @property {string[]} lacks
 * @property {Step[]} children
 */
/** @typedef {StepFields & Usage} Step */

/**
 * @typedef {object} Part
 * @property {string} kind
 * @property {string} text
 * @property {string | null} name
 * @property {string | null} call_id
 * @property {unknown} arguments
 * @property {boolean} hosted
 * @property {boolean} failed
 */
/** @typedef {{role: string, parts: Part[]}} Message */
/** @typedef {{source: string, name: string | null, characters: number, tokens: number | null}} Share */
/** @typedef {{text: string, probability: number | null}} Choice */
/** @typedef {Choice & {uncertain: boolean, alternatives: Choice[]}} Token */
/** @typedef {{id: string, type: string, size: number, side: string, message: number | null, part: number | null}} Picture */

/**
 * @typedef {object} DetailFields
 * @property {Record<string, any>} request Its keys, like the response's, depend on the kind.
 * @property {Record<string, any>} response
 * @property {number} lane
 * @property {Index | null} previous_call
 * @property {number[]} new_messages
 * @property {number} dropped_messages
 * @property {boolean} system_changed
 * @property {boolean} tools_changed
 * @property {Share[]} window
 * @property {Token[]} tokens
 * @property {Record<string, any>} state_changes
 * @property {Picture[]} images
 * @property {number} sent_size
 * @property {number} received_size
 * @property {boolean} clipped
 */
/** @typedef {Step & DetailFields} StepDetail */

/** @typedef {{code: string, message: string, command?: string | null}} Fault */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {"running" | "done" | "failed" | "cancelled"} state
 * @property {{message: string | null, done: number | null, total: number | null} | null} progress
 * @property {string | null} branch
 * @property {any} result
 * @property {Fault | null} error
 */

/**
 * @typedef {object} Verdict
 * @property {string} result
 * @property {string} summary
 * @property {{field: string, recorded: string | null, replayed: string | null}[]} differences
 * @property {string | null} location
 * @property {string | null} cause
 * @property {string | null} advice
 */

/** @typedef {{name: string, holder: string, scope: string, type: string, size: number | null, value: string}} Variable */
/** @typedef {{holder: string, path: string, before: string | null, after: string | null}} Change */

/**
 * @typedef {object} Frame
 * @property {string} function
 * @property {string} file
 * @property {number} line
 * @property {number} first_line
 * @property {string[]} source
 * @property {boolean} waiting
 * @property {Variable[]} variables
 */

/**
 * @typedef {object} Inspection
 * @property {Frame[]} frames
 * @property {Variable[]} memory
 * @property {Change[]} changes
 * @property {Index | null} changed_since
 * @property {string} output
 * @property {string[]} warnings
 * @property {Verdict | null} verdict
 */

/** @typedef {{step: Index, value: string | null, reason: string | null, name: string | null}} Watched */
/** @typedef {{values: Watched[], problem: string | null, warnings: string[], verdict: Verdict | null}} Watch */

export {};
