task:
  stop: eos     # at the end of the turn
  length: null  # room to finish
decoding:
  banned: [eos]  # the other control tokens; newlines are allowed
