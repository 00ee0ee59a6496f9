input: continuation  # a request is no part of its reply
