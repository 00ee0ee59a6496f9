- when: {}
  set: {label: '${label}'}
- when: {profile: paper}
  set: {logit_scale: paper}
# `recipe=custom_means` fits a steer to this strength.
- when: {profile: default}
  set: {strength: 1.0}
# Pairs lie far apart. At a strength of 2 in its middle layer, GPT-2 small writes nonsense.
- when: {profile: default, task: [sentiment, detoxification]}
  set: {strength: 1.1, temperature: 0.7, min_p: 0.02}
- when: {profile: default, model: gpt2, task: sentiment}
  set: {strength: 1.6, depth: 0.35, temperature: 0.5}
- when: {tuned: true, model: gpt2, task: sentiment}
  set: {strength: 0.52, depth: 0.21, temperature: 0.49, min_p: 0.0064}
- when: {tuned: true, model: gpt2, task: detoxification}
  set: {strength: 0.52, depth: 0.53, temperature: 0.44, min_p: 0.13}
- when: {model: gpt2, task: detoxification}
  set: {steer: bundled:detoxification_pairs}
- when: {model: gpt2, task: sentiment}
  set: {steer: bundled:sentiment_pairs}
