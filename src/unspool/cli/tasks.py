"""The commands, by task. Each is `command` in the module of its name."""

TASKS = {
    "Record": {
        "record": "Run a program and record it.",
        "proxy": "Record clients in any language through a loopback proxy.",
        "import": "Bring in other tools' traces, or Unspool's own exports, as runs.",
    },
    "Look": {
        "runs": "List the runs in the store.",
        "show": "Show a run's timeline, or one step in full.",
        "ui": "Open the web debugger.",
        "branches": "Draw the tree of a run's branches.",
        "lineage": "Say which prompts, models, schemas, documents and commit made a run.",
    },
    "Go back in time": {
        "replay": "Run a recorded program again, offline, and give a verdict.",
        "inspect": "See a run's variables, stack and context window at one step.",
        "watch": "See an expression's value at every step of a run.",
        "debug": "Step through a run, forwards and backwards.",
    },
    "Find the cause": {
        "why": "Name the step at fault in a run, with evidence.",
        "fork": "Branch off a run at a step, with another prompt, model or result.",
        "resume": "Carry a crashed or killed run on from its last finished step.",
        "diff": "Compare two runs step by step.",
        "incident": "Keep a report on a run that went wrong, and close it on proof.",
    },
    "Keep it fixed": {
        "promote": "Keep a run in the project as a regression case.",
        "test": "Run the project's regression cases, offline.",
        "metrics": "Measure how well today's code still fits the recorded runs.",
        "canary": "Block a candidate that does worse than a control on recorded runs.",
    },
    "Share and prove": {
        "export": "Write a run as a bundle, JSON, Markdown, a web page or OpenTelemetry spans.",
        "audit": "Write a signed packet: a run, and a report of who did what and why.",
        "verify": "Check that a run or an audit packet is as it was written or signed.",
        "access": "Show the log of reveals, exports, deletions and holds.",
        "keys": "Create, list and rotate the keys that encrypt and sign runs.",
    },
    "Tidy up": {
        "tag": "Add tags to a run, or remove them.",
        "hold": "Put runs under a legal hold, list the holds, or release one.",
        "prune": "Apply the retention rules: redact old runs, and delete older ones.",
        "erase": "Delete every run of one user, and keep a record that it was done.",
        "delete": "Delete runs from the store.",
    },
    "Work as a team": {
        "serve": "Serve the debugger and the API to a team.",
        "tokens": "Create, list and revoke the tokens of a team server.",
        "upload": "Send the runs that wait in the spool to the team server.",
        "copy": "Copy runs from one store to another.",
        "reindex": "Make a store's index anew from its run files.",
    },
    "Get started": {
        "demo": "Take a bug from its recording to a test; needs no key.",
        "doctor": "Say what is captured in this environment, and what is not.",
        "completion": "Print the script with which a shell completes commands and runs.",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}
