input: continuation
