"""What decides a run beside its models and tools: retrieval, memory, approvals, flags and annotations."""

from unspool.capture.patching import on_demand

_SEAMS = {
    "langchain_core.retrievers": "context.retrievers:patch_langchain",
    "llama_index.core.base.base_retriever": "context.retrievers:patch_llama_index",
    "langgraph.pregel._algo": "context.langgraph:patch_interrupts",
    "langgraph.pregel._runner": "context.langgraph:patch_nodes",
    "langgraph.pregel.main": "context.langgraph:patch_resumes",
    "agents.guardrail": "context.openai_agents:patch_guardrails",
    "agents.tool_guardrails": "context.openai_agents:patch_tool_guardrails",
    "agents.run_internal.turn_resolution": "context.openai_agents:patch_turns",
    "agents.run_state": "context.openai_agents:patch_approvals",
    "pydantic_ai._output": "context.pydantic_ai:patch_output",
    "pydantic_ai.tool_manager": "context.pydantic_ai:patch_tool_manager",
    "pydantic_ai._tool_execution": "context.pydantic_ai:patch_deferrals",
    "pydantic_ai._agent_graph": "context.pydantic_ai:patch_resumes",
}


def install() -> None:
    on_demand(_SEAMS)
