"""`dabexp serve`: OpenAI's chat API, with rules.

app.py takes a request, access.py admits it, and protocol.py and rules.py read it. service.py writes its replies on a
thread of its own. turns.py lets those threads run one at a time, and passes.py joins their forward passes.
"""
