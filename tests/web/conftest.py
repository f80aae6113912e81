from support.browser import shared_tab, stage, tab

__all__ = ["shared_tab", "stage", "tab"]
