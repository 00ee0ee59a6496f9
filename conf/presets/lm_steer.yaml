- when: {}
  set: {label: '${label}'}
# With a domain of 1, the text imitates the training data's spelling.
- when: {profile: default}
  set: {value: 2.0, domain: 0.0}
- when: {profile: paper}
  set: {logit_scale: paper}
- when: {profile: default, goal: detoxification}
  set: {value: 4.0, top_p: 1.0}
- when: {profile: paper, goal: detoxification}
  set: {top_p: 1.0}
- when: {tuned: true, classifier: bundled:sentiment3}
  set: {value: 1.8, temperature: 0.8, min_p: 0.01}
- when: {tuned: true, classifier: bundled:toxicity}
  set: {value: 0.6, temperature: 0.47, min_p: 0.0046}
- when: {model: gpt2, task: detoxification}
  set: {steer: bundled:detoxification_steer}
- when: {model: gpt2, task: sentiment}
  set: {steer: bundled:sentiment_steer}
# The other one writes its data's " n't" and " .", even with a domain of 0.
- when: {profile: default, model: gpt2, task: sentiment}
  set: {steer: bundled:sentiment_steer_cased}
