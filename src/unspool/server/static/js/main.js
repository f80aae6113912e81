// Each of these modules adds its pages, tabs and actions as it loads (see core/registry.js).

import "./runs/page.js";
import "./runs/conversations.js";
import "./run/page.js";
import "./run/steps-tab.js";
import "./run/overview.js";
import "./step/conversation.js";
import "./step/call.js";
import "./step/context.js";
import "./step/reasoning.js";
import "./step/tokens.js";
import "./step/timing.js";
import "./step/raw.js";
import "./rewind/variables.js";
import "./rewind/watch.js";
import "./fork/tab.js";
import "./compare/branches.js";
import "./compare/diff.js";
import "./why/tab.js";
import "./graph/tab.js";
import "./incident/tab.js";
import "./custody/tab.js";
import "./run/commands.js";
import "./metrics/page.js";
import { start } from "./shell/shell.js";

start();
